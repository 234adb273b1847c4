"""Ranks tools for a query and writes the reply. Vectors are made elsewhere and passed in."""
