"""Forth text to instructions, and the limits and errors that every machine shares."""
