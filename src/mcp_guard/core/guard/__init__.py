"""The guards' decisions. Whatever needs a clock, a disk or a resolver is in `mcp_guard.guards`."""
