"""Forecasts: what `train` gives for dated facts and rows. `docs/forecasting.md` is the manual.

`model` has the object that users hold. It hands each question, with its date, to `links` or to
`outcomes`. Both read the past only through `_cells/aggregates/timeline.py`.
"""
