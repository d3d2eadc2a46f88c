"""Numbers and dates as evidence for facts. `docs/methods.md` has the method."""
