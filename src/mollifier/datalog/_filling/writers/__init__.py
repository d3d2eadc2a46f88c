"""Copies of a source in its own shape, with some cells changed. The source is only read.

`edits` says what a writer is given. `copies` finds the writer for each source, and its path.
"""
