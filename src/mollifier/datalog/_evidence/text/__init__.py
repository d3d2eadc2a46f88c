"""Names and descriptions as evidence. `docs/methods.md` has the method."""
