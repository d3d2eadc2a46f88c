"""A subset of Python, compiled to the same instructions as Forth."""
