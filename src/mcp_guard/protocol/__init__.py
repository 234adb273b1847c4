"""MCP as plain JSON, in both directions and on every transport. It knows nothing of tools, guards or views."""
