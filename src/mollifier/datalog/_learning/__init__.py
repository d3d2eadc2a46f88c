"""Learning a short recursive program from small worlds. `docs/programs.md` has the methods.

`worlds` reads the examples. Where they are true and false atoms, `search` builds a program from
the `clauses` that fit them. Where they are stories that each have one answer, `composition` learns
which relation each pair of relations makes. `program` is the result, and tests it.
"""
