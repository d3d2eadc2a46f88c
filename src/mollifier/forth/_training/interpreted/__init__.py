"""Training for the sketches that `_python/interpreter` runs.

Holes. After a brief search by backjumping, short examples are run under every choice. The runs form
a `graph`, on which the probability of the wanted result is one backward pass.
Expectation–maximisation then fits each hole as a small decision tree or a table, and a SAT solver
looks for tables on the same graph. Where runs never meet, as when a text is built up, one entry at
a time is changed to bring the results closer, by edit distance. Last, each table gives way to the
smallest tree that does as well.

Constants. Each number carries its gradient, and damped Gauss–Newton steps lower Cauchy's loss Σ
log(1 + e²), where e is an error in standard deviations of the wanted numbers. A comparison notes
its margin m and that margin's gradient g. It would go the other way if constant j moved by −m / gⱼ,
so the constant is tried between those values. Where a margin has several constants, each branch is
run both ways, and they descend the cost under a sigmoid of the margin.
"""
