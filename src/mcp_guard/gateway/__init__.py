"""Several servers behind one surface. `Hub` is what the entry points drive, and `Gateway` is its public face."""

from mcp_guard.gateway.embedded import Gateway

__all__ = ["Gateway"]
