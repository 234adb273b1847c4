"""What may run, and what may come back."""

from mcp_guard.core.settings.base import Section, Texts


class Policy(Section):
    allow: Texts = ("*",)
    deny: Texts = ()


class Redaction(Section):
    pass


class ToolGuards(Section):
    """The guard keys under a tool."""
