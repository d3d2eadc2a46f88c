"""The kinds of evidence that a score is made of.

`protocol.py` says what each must provide, and `registry.py` lists them.
"""
