"""Filling the slots by exact search over their tables, without gradients."""
