"""Numbers and dates as evidence for facts. `docs/values.md` has the method."""
