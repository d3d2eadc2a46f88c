"""Numbers and dates as answers. `docs/values.md` has the method."""
