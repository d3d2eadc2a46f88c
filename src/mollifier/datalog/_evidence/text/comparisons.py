"""The ways in which the words at a query's source are compared with those at a candidate."""

from typing import Literal, NamedTuple

import numpy as np

# Whose words stand for an entity: its own, its neighbours', those of the entities two facts away,
# those of its stored answers, or each word's vote for it. The last two depend on the direction.
Whose = Literal["own", "neighbours", "second neighbours", "answers", "votes"]

# Weights for one relation are drawn toward the graph's by a fixed amount. What a text says differs
# more between relations than what a rule says, and larger features leave their weights more free.
_SCALE = 2.0


class Comparison(NamedTuple):
    """The inner product of two tables of `Words`, the first gathered over `whose` words.

    It gives two features: with the source at the first table, and with the candidate there.
    """

    whose: Whose
    gathered: str
    plain: str
    knee: float  # The product at which the feature turns from a power of it to its logarithm.
    power: int
    weight: float  # The feature's weight before any validation fact is seen.

    @property
    def is_symmetric(self) -> bool:
        """Whether its two features are the same, so that one is enough."""
        return self.whose == "own" and self.gathered == self.plain

    def feature(self, products: np.ndarray) -> np.ndarray:
        return _SCALE * np.log1p((products / self.knee) ** self.power)


COMPARISONS = {
    "similar texts": Comparison("own", "text", "text", 0.05, 1, 0.3),
    "similar names": Comparison("own", "spelling", "spelling", 0.1, 1, 0.1),
    "a name in a description": Comparison("own", "name_shares", "description", 0.4, 2, 0.8),
    "a name in a name": Comparison("own", "name_shares", "name", 0.4, 2, 0.2),
    "a neighbour's name in a text": Comparison(
        "neighbours", "name_shares", "keywords", 0.3, 2, 0.1
    ),
    "a text like the neighbours'": Comparison("neighbours", "text", "text", 0.05, 1, 0.1),
    "a text like those two facts away": Comparison(
        "second neighbours", "text", "text", 0.05, 1, 0.05
    ),
    "a text like the stored answers'": Comparison("answers", "text", "text", 0.05, 1, 0.15),
    "a name like the stored answers'": Comparison("answers", "spelling", "spelling", 0.1, 1, 0.1),
    "words that go with an answer": Comparison("votes", "keywords", "keywords", 0.2, 1, 0.4),
}
