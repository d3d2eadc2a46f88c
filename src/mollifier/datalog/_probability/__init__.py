"""Probabilities: of a link that is not stored, of an empty cell, and of what is stored."""
