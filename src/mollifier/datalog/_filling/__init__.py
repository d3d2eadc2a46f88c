"""Giving a table back with its empty cells filled. `docs/spreadsheet.md` is the manual.

`filling` asks `_cells` for each column's suggestions, `notation` writes them as their column
would, and `writers` puts them into a copy of the source. `imputer` does this for scikit-learn.
"""
