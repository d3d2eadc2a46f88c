"""Which stored cells are wrong, and what belongs there: `Audit(cells)`.

Each module is a check for some ways in which cells go wrong, and gives the posterior of
`_probability/slips.py`. A cell's verdict is that of the check that doubts it most. Most checks are
short formulas, tallies and gaps, not the columns' own models, for three reasons: wrong cells must
not bend them, a row is judged again with each suspect taken out, and a reason must name all that
they read.
"""

from mollifier.datalog._cells.slips.audit import Audit

__all__ = ["Audit"]
