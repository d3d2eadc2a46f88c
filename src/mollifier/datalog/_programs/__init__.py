"""Programs as users hold them, and what their weights mean. `docs/programs.md` is the manual.

`grounding` has the exact solver list every rule instance that a query can use. `evaluation`
computes those in any algebra: decision `diagrams` for exact probabilities, `best` proofs, or
`sampling` of worlds. `program` answers queries so, with no need of NumPy or PyTorch.
`layer` is the PyTorch module, and runs diagrams over a batch as a `circuit`.

Grounding takes every weighted fact as true. If some rule needs its caller's values, goals are
instead called from the query down, with a table of answers for each call, which is several times
slower.

A diagram has a branch for each head of a choice. Large ones are built by a compiled loop, with the
variables ordered as derivations use them, and failing that as the program states them. Worlds, a
bit each, are drawn from the diagram of as much of the evidence as is cheap to build, and those that
break the rest of it are dropped. The k most probable proofs give a lower bound if nothing is
denied, which serves answers that are too rare to sample.

A circuit is a list of edges, each of which adds a probability times a child's value to its parent.
A CPU runs it as a compiled loop, and other devices a level at a time.
"""
