"""Brings a text within a budget by the rules of its caller, where there is no snapshot to fall back on."""
