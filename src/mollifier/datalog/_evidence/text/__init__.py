"""Names and descriptions as evidence. `docs/text.md` has the method."""
