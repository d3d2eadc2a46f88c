"""Soft unification: the prover of chapter 4 of the thesis."""
