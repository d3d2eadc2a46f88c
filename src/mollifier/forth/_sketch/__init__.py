"""A program joined to the networks of its slots, as a PyTorch module."""
