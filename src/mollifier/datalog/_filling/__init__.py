"""Giving a table back with its empty cells filled. `docs/fill.md` is the manual.

`filling` is the front door. `suggesting` asks `_cells` for each column's values, `columns` decides
which to use, `changes` spells them as their column would, and `writers` puts them into a copy of
the source. `imputer` does the same for scikit-learn.
"""
