"""The shapes of text that is not data, one module each. core/shrink/text.py picks among them."""
