"""What will happen to a row: yes or no, a category or a number.

Examples of an entity, a date and an outcome come from a file (`given`) or from a rule (`derived`).
`learning` fits the models of `_cells` to aggregates as of each date, and `forecaster` uses them.
"""
