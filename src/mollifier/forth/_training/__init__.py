"""Filling the slots from examples, and deciding when to stop."""
