"""Runs an agent's Python in a sandbox, so that data goes from tool to tool without passing through the model."""
