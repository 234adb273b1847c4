"""Tool search with its model and its stored vectors."""
