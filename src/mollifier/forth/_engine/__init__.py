"""The fast engine, which runs a batch softly so that gradients reach the slots.

`docs/forth-methods.md` has the method. A cell's distribution is right as long as the cells that it
was computed from were tied or independent. Ties are forgotten in these places:

- Where worlds, or a slot's options, merge.
- In a slot, whose network sees each cell's probabilities apart, and whose decision is a new draw.
- In a store to an uncertain address, or a fetch of uncertain cells from one. Each cell becomes a
  mean.
- In a result with over 1,024 combinations of its draws. It stays tied only to its two operands.
- In a branch on cells with over 256 combinations. Each is conditioned on its own.
- Between outputs whose draws overlap with neither inside the other, such as a + b and b + c.

Sums and differences of wide cells are convolutions, by Fourier transform in double precision. They
keep no ties, need no table of pairs, and take probabilities below 1e-15 for zero.

An operand keeps its `max_width` likeliest values. A table of pairs has at most `max_width`² entries
over the batch, or 8 × `max_width` for each example. A run follows the `max_worlds` heaviest worlds.
"""
