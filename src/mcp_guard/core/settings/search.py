"""How tools are found."""

from mcp_guard.core.settings.base import Section


class Search(Section):
    pass
