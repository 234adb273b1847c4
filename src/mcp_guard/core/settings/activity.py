"""What is recorded about calls."""

from mcp_guard.core.settings.base import Section


class Audit(Section):
    pass


class Stats(Section):
    pass


class Capture(Section):
    pass
