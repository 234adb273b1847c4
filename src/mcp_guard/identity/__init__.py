"""Resolves keys and JWTs to users and their groups."""
