"""Editors that change one value in a file and leave every other character as it was."""
