"""The values and small functions that every layer shares."""
