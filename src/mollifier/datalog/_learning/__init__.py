"""Learning a short recursive program from small worlds. `docs/programs.md` has the methods.

`worlds` and `popper` read the examples. Where they are true and false atoms, they make a `task`,
and `search` builds a program from the `clauses` that fit them, which grow on `skeletons` within a
`bias`. Where they are stories that each have one answer, `composition` learns which relation each
pair of relations makes. `program` is the result, and `judging` tests it.
"""
