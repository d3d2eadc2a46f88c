"""Programs as users hold them, and what their weights mean. `docs/programs.md` is the manual.

`grounding` has the exact solver list every rule instance that a query can use. `evaluation`
computes those in any algebra: decision `diagrams` for exact probabilities, `best` proofs, or
`sampling` of worlds. `program` answers queries so, with no need of NumPy or PyTorch.
`layer` is the PyTorch module, and runs diagrams over a batch as a `circuit`.
"""
