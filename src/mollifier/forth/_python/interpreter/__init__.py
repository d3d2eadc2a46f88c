"""Python with text, real numbers and dictionaries, which Forth's instructions cannot hold.

The source is translated to a few instructions of our own. They can reach only the functions that
`library` lists, so a saved model still runs no code of its author's choosing.
"""
