"""Filling the slots by exact search over their tables, without gradients.

`symbolic` makes the clauses. With e(s, x, o) for "slot s takes option o on input x", and c(v) for
"this cell holds v", a slot gives c(x) ∧ e(s, x, o) ⇒ d(o), and an operator a(v) ∧ b(w) ⇒ r(v ∘ w).
Errors and wrong outputs are forbidden. `sat` solves them, and `synthesis` adds examples until none
fails, and then spends up to five seconds on fillings with fewer entries.

With no solution, each example of the solver's core is left out in turn, to see whether it is
needed. Long loops and large intermediate numbers are cut off at first, and allowed further until
the cut no longer matters. Only then is a conflict claimed.

Past three million clauses, `backjump` takes over. It runs the examples exactly, fills each entry as
a run first meets it, and after a failure changes the latest entry that the run used. It is also the
reference that the SAT search is tested against.

A table that is found is added to its slot's scores as log probabilities (`_sketch/prior.py`), so
the model is an ordinary one.
"""
