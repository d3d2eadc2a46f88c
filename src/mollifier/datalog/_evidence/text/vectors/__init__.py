"""Sentence vectors from a pretrained encoder as evidence."""
