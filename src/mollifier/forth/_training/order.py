"""Order rules: slots whose decision depends only on how the observed numbers compare."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from mollifier.forth._exact.tables import Comparison, Comparisons, Row, Table, key_of

_MOST_CATEGORIES = 3  # One comparison, with the middle value, tells this many values apart.
_MOST_COMPARISONS = 6  # All pairs of four cells. The rule then has 729 entries.
_LEAST_FOR_THRESHOLD = 8  # With fewer values a table says as much, and one cut fits by chance.
_LEAST_AGREEMENT = 0.75  # A rule further than this from a table is not worth testing.


def comparisons_for(rows: Collection[Row], examples: float = math.inf) -> Comparisons:
    """The comparisons to try for a slot that observes `rows`, or none.

    Cells that take many values are compared in pairs. The others are taken for categories, unless
    there are too few `examples` to show that they take few values.
    """
    columns = [sorted(set(column)) for column in zip(*rows, strict=True)]
    few = _MOST_CATEGORIES if examples > _MOST_CATEGORIES else 0
    numbers = [n for n, column in enumerate(columns) if len(column) > few]
    pairs = [Comparison(*pair) for pair in itertools.combinations(numbers, 2)]
    flags = [
        Comparison(n, constant=c[len(c) // 2]) for n, c in enumerate(columns) if n not in numbers
    ]
    return (*pairs, *flags) if pairs and len(pairs + flags) <= _MOST_COMPARISONS else ()


def completed(rule: Table) -> Table:
    """The rule without needless comparisons, and with the nearest entry for each missing key."""
    entries, comparisons = rule
    for index in reversed(range(len(comparisons))):
        pairs = {(key[:index] + key[index + 1 :], decision) for key, decision in entries.items()}
        if len(comparisons) > 1 and len(dict(pairs)) == len(pairs):
            entries, comparisons = dict(pairs), comparisons[:index] + comparisons[index + 1 :]

    def nearest(key: Row) -> Row:
        distances = (sum(abs(a - b) for a, b in zip(key, k, strict=True)) for k in entries)
        return min(zip(distances, entries.values(), strict=True))[1]

    keys = itertools.product((-1, 0, 1), repeat=len(comparisons))
    return Table({key: nearest(key) for key in keys}, comparisons)


def rules_near(table: Mapping[Row, Row]) -> Iterator[Table]:
    """Order rules that agree with most of a learned table, the simplest first."""
    if comparisons := comparisons_for(table):
        votes: dict[Row, Counter[Row]] = defaultdict(Counter)
        for row in sorted(table):
            votes[key_of(comparisons, row)][table[row]] += 1
        if sum(max(count.values()) for count in votes.values()) < _LEAST_AGREEMENT * len(table):
            return
        entries = {key: count.most_common(1)[0][0] for key, count in votes.items()}
        if strict := {key: decision for key, decision in entries.items() if all(key)}:
            yield completed(Table(strict, comparisons))  # Ties often do not matter.
        yield completed(Table(entries, comparisons))
    elif len(table) >= _LEAST_FOR_THRESHOLD and all(len(row) == 1 for row in table):
        yield from _threshold(sorted(table.items()))


def _threshold(entries: Sequence[tuple[Row, Row]]) -> Iterator[Table]:
    """The single cut that agrees with the most entries, if it leaves two values on each side."""
    decisions = [decision for _, decision in entries]
    below, above, cuts = Counter[Row](), Counter(decisions), []
    for count, decision in enumerate(decisions[:-1], 1):
        below[decision] += 1
        above[decision] -= 1
        [(low, low_votes)], [(high, high_votes)] = below.most_common(1), above.most_common(1)
        cuts.append((low_votes + high_votes, count, low, high))
    votes, count, low, high = max(cuts)
    if low != high and votes >= _LEAST_AGREEMENT * len(entries) and 2 <= count <= len(entries) - 2:
        cut = (entries[count - 1][0][0] + entries[count][0][0]) // 2 + 1
        yield Table({(-1,): low, (0,): high, (1,): high}, (Comparison(0, constant=cut),))
