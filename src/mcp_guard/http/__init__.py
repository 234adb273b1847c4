"""`mcp-guard serve`: the gateway over Streamable HTTP, and a wrapped route for each remote server."""
