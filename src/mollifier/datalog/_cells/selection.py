"""Which clues, values and rows are worth a column's attention."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool

from mollifier.datalog._cells.clues import Clues

_MOST_NUMBERS = 48  # Numeric features of one column's model: those that go with it most closely.
_ROWS_TO_COMPARE = 2000
_RARE = (
    0.01  # A trait is foreign if its bearers have the attribute at this share of the usual rate.
)
_ENOUGH_TO_TELL = 3  # Values that the usual rate would give them.


def narrowed(clues: Clues) -> Clues:
    """With only the most telling numbers, so that a column of a wide table costs no more."""
    names = [name for name, feature in clues.features.items() if not feature.categories]
    if len(names) <= _MOST_NUMBERS:
        return clues
    rows = clues.known[:: 1 + len(clues.known) // _ROWS_TO_COMPARE]
    target, table = (
        clues.lent[rows, None],
        np.stack([clues.features[name].values[rows] for name in names], axis=1),
    )
    if clues.target.categories:
        target = (target == np.argsort(-np.bincount(target[:, 0].astype(int)))[:8]).astype(float)
    closeness = np.abs(_standard(table).T @ _standard(target)).max(axis=1)
    unwanted = {names[place] for place in np.argsort(-closeness, kind="stable")[_MOST_NUMBERS:]}
    return replace(
        clues,
        features={name: each for name, each in clues.features.items() if name not in unwanted},
        ties={name: each for name, each in clues.ties.items() if name not in unwanted},
    )


def with_candidates(clues: Clues, denied: Sequence[tuple[str, str]], are_rows: bool) -> Clues:
    """With all the values of any column that the target often repeats, as more candidates.

    If its values `are_rows` of its own table, so is any row that a link leads to.
    `denied` are the entities and values that are known not to go together.
    """
    own = set(clues.target.categories)
    more: set[str] = set()
    for tie in clues.ties.values() if own else ():
        is_alike = not tie.is_words and len(own.intersection(tie.things)) > max(2, len(own) / 2)
        if is_alike or (tie.rows is not None and are_rows):
            more.update(tie.things)
    categories = [*clues.target.categories, *sorted(more - own)]
    rows = {name: row for row, name in enumerate(clues.entities)} if denied else {}
    pairs = frozenset((rows[entity], value) for entity, value in denied if entity in rows)
    return replace(clues, target=replace(clues.target, categories=categories), denied=pairs)


def is_like_the_holders(clues: Clues) -> Bool[np.ndarray, " rows"]:
    """The entities that share a trait with the target's holders, and have no foreign one.

    A trait is a kind of fact, or another attribute. So a country is given no runways.
    """
    has = ~np.isnan(clues.lent)
    kinds = [np.diff(tie.holds.indptr) > 0 for tie in clues.ties.values()]
    traits = np.column_stack([has & False, *kinds]).astype(np.float32)
    others = [
        ~np.isnan(each.values) for each in clues.features.values() if each.name == each.column
    ]
    traits = np.column_stack([traits, *others])
    found, bearers = has @ traits, traits.sum(axis=0)
    expected = bearers * found.sum() / max(1, bearers[found > 0].sum())
    is_rare = found <= _RARE * expected
    return (traits @ ~is_rare > 0) & (traits @ (is_rare & (expected >= _ENOUGH_TO_TELL)) == 0)


def _standard(table: np.ndarray) -> np.ndarray:
    """Columns with mean 0 and length 1, with 0 for the unknown and outliers drawn in."""
    is_known, table = ~np.isnan(table), np.nan_to_num(table)
    for _ in range(2):
        table = (table - table.sum(axis=0) / np.maximum(1, is_known.sum(axis=0))) * is_known
        table = np.clip(table / (table.std(axis=0) + 1e-300), -3, 3)
    return table / (np.linalg.norm(table, axis=0) + 1e-300)
