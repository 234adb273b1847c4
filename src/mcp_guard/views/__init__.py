"""Making a result smaller: a module for each shape, and `result.py` to choose among them."""
