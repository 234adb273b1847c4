"""What a program imports from `mcp_guard`, apart from the gateway itself."""
