"""Columns that count different things from 1, as `user_id` and `movie_id` do.

User 1 is not movie 1, so each gets a space of names, and they are `user/1` and `movie/1`.
"""

import polars as pl

from mollifier.datalog._reading.columns import EDGES, stem, words_in

# Words for the part that an entity plays, which say nothing of what kind of thing it is.
_ROLES = """
    friend follower followee following parent child father mother spouse manager boss supervisor
    mentor advisor sender receiver recipient caller callee winner loser buyer seller home away left
    right first second other partner neighbor neighbour related similar linked next previous prev
    origin dest reply rater ratee trustor trustee referrer referral before after node vertex
    prerequisite dependency duplicate ancestor descendant successor predecessor coauthor contact
"""
_ROLE_STEMS = {stem(word) for word in (_ROLES + " ".join(EDGES.roles.values())).split()}
_SHORTEST = 3  # Letters in a word that names a kind of thing, unlike `u` and `v`.


def space_of(name: str) -> str:
    """The kind of thing that a column such as `movieId` names."""
    words = words_in(name)
    return "_".join(words[:-1] if words[-1] == "id" and len(words) > 1 else words)


def name_different_things(one: str, other: str) -> bool:
    """Whether two columns are named after different kinds of thing, and not after two roles."""
    mine, theirs = (
        [stem(w.rstrip("0123456789")) for w in space_of(n).split("_")] for n in (one, other)
    )
    if min(len(space_of(one)), len(space_of(other))) < _SHORTEST:
        return False
    are_alike = mine[0][:_SHORTEST] == theirs[0][:_SHORTEST]  # `citing`, `cited`.
    return not (are_alike or set(mine) & set(theirs) or _ROLE_STEMS & {*mine, *theirs})


def are_counted(*columns: pl.Series) -> bool:
    """Whether these columns hold whole numbers alone."""
    parts = (part for each in columns for part in (each.head(10), each))
    return all(part.str.contains(r"^\d+(?:\.0)?$").all() for part in parts)


def space_in(cells: pl.Series, entities: pl.Series) -> str:
    """The space that a column's cells were given, to judge by their entities, or nothing."""
    for cell, entity in (
        pl.DataFrame([cells.alias("a"), entities.alias("b")]).drop_nulls().head(1).rows()
    ):
        space, _, number = entity.rpartition("/")
        return space if number == cell.removesuffix(".0") else ""
    return ""
