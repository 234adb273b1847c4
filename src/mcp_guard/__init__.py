"""A gateway for the Model Context Protocol: three tools, short results, nothing lost."""
