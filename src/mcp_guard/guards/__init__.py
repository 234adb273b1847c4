"""Decides which calls may run, and what may come back."""
