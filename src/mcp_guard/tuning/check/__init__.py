"""Holds what was delivered against its original, for `compare`.

Nothing here uses the code that parses or shrinks results. It reads both texts anew, so that a fault there cannot hide
behind the same fault here.
"""
