"""Queries with several goals, over stored and predicted facts. `docs/programs.md` has the method.

`questions` resolves a query's names, and the exact solver's own passes check and order its goals.
`search` takes those goals in turn over `matches`, which are arrays, because one hop may reach
thousands of the `predictions`. Recursion and aggregates go to the solver itself, in `programs`.
`answering` gives the best answers their proofs, and `evaluation` ranks known ones.
"""
