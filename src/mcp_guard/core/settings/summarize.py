"""Summaries of long prose by a local model."""

from mcp_guard.core.settings.base import Section


class Summarize(Section):
    enabled: bool = False
