"""Learning a short recursive program from small worlds. `docs/programs.md` has the methods.

`worlds` and `popper` read the examples. Where they are true and false atoms, they make a `task`,
and `search` builds a program from the `clauses` that fit them, which grow on `skeletons` within a
`bias`. Where they are stories that each have one answer, `composition` learns which relation each
pair of relations makes. `program` is the result, and `judging` tests it.

A mistake costs three atoms, and a program with no mistakes wins if it is at most seven atoms longer
for each. Without false examples, the cost of mistakes is the bits that it takes to pick the true
examples out of what the program derives, and out of the rest.

Bodies are found by branch and bound: the goals that bring in variables are joined once, and each
further goal is then a set of bits over those rows. They may use the test for different names,
unless a bias lists the predicates. Types are inferred from the facts where none are declared. In
stories, a rule about a named relation must conclude some story.
"""
