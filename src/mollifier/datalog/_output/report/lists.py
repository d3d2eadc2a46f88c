"""What a report lists, and how many entries reach each threshold, whether listed or not.

A list holds all that reach the lowest threshold, up to a multiple of `top`. Seeking proofs is slow,
so only its leading entries get them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._answers.answer import Answer, RuleShare
from mollifier.datalog._answers.doubt import Doubt
from mollifier.datalog._graph.directions import relation_of
from mollifier.datalog._graph.schema import Table
from mollifier.datalog._inference.answering import Answerer, Options
from mollifier.datalog._inference.prediction import likeliest
from mollifier.datalog._output.report.rows import Row, Rows
from mollifier.datalog._probability.features import Links

THRESHOLDS = (0.1, 0.25, 0.5, 0.75, 0.9)
WORTH_CHECKING = 0.25  # A checker then finds something in every fourth look, or oftener.
LISTED = 10  # The links that one search or audit finds, as a multiple of `top`.
LISTED_CELLS = 50  # The same for cells, which cost far less to judge than links.

_SEARCHES = 3  # Each later one is among the relations that the earlier ones crowded out.
_OWN_SHARE = 0.2  # Each relation's own part of `top`.
_FULL_SHARES = 25  # With more relations, that part shrinks in proportion.
_WORTH_SHOWING = 0.03  # The least share of the evidence for a proof after the first.


class Entry(NamedTuple):
    """`chance` is that a suggestion is right, or that a doubted fact is wrong."""

    found: Answer | Doubt
    chance: float
    row: Row | None = None  # If it is a cell of a table.
    has_proofs: bool = True


class Tally(NamedTuple):
    """How many entries were found that reach each threshold. Below `floor`, there may be more."""

    counts: Mapping[float, int]
    floor: float = 0.0

    @classmethod
    def of(cls, chances: Iterable[float], floor: float = 0.0) -> "Tally":
        own = np.fromiter(chances, float)
        return cls({least: int(np.count_nonzero(own >= least)) for least in THRESHOLDS}, floor)

    @property
    def worth(self) -> int:
        return self.counts[WORTH_CHECKING]

    @property
    def is_cut(self) -> bool:
        return self.floor >= WORTH_CHECKING


class Listing(NamedTuple):
    """Entries by the column that they are cells of. Those of no column are under None."""

    groups: Mapping[str | None, Sequence[Entry]]
    tallies: Mapping[str, Tally]  # By relation.
    floor: float = 0.0  # Below it, relations that have no tally may have entries too.

    @property
    def entries(self) -> list[Entry]:
        return [entry for group in self.groups.values() for entry in group]

    @property
    def total(self) -> Tally:
        tallies = self.tallies.values()
        counts = {least: sum(each.counts[least] for each in tallies) for least in THRESHOLDS}
        return Tally(counts, max([self.floor, *(each.floor for each in tallies)]))


def shown_rules(answer: Answer) -> list[RuleShare]:
    """The leading rules of an answer, whose proofs the page shows."""
    later = (rule for rule in answer.rules[1:3] if rule.example and rule.share >= _WORTH_SHOWING)
    return [*answer.rules[:1], *later]


def own_share(top: int, relations: int) -> int:
    """How many entries each relation may bring, so that a page stays within a few times `top`."""
    return max(1, int(top * _OWN_SHARE * min(1, _FULL_SHARES / max(1, relations))))


def predictions(
    answerer: Answerer, relations: Sequence[int], options: Options, workers: WorkerPool
) -> Listing:
    """Each fact is scored once, in the search, and is explained from those scores.

    The `top` likeliest of all get proofs, and so do a few of each relation's own.
    """
    own, names = own_share(options.top, len(relations)), answerer.score.graph.relations
    search = options._replace(top=LISTED * options.top, least=THRESHOLDS[0])
    found = _searched(answerer, relations, search, own, workers)
    if not any(len(each.chances) for each in found.values()):  # Then show what comes nearest.
        found = _searched(answerer, relations, options._replace(top=own), 0, workers)
    every = np.sort(np.concatenate([[], *(each.chances for each in found.values())]))[::-1]
    beaten = every[options.top] if options.top < len(every) else 0
    entries = []
    for links, chances, _ in found.values():
        proved = max(own, int((chances > beaten).sum()))
        parts = np.split(np.arange(len(chances)), [proved])
        for some, proofs in zip(parts, (options.proofs, 0), strict=True):
            if len(some):
                asked = options._replace(proofs=proofs)
                answers = answerer.explained(links.at(some), chances[some], asked, workers)
                entries += [Entry(each, each.probability, None, proofs > 0) for each in answers]
    entries.sort(key=lambda entry: -entry.chance)
    tallies = {names[r]: Tally.of(each.chances, each.floor) for r, each in found.items()}
    return Listing({None: entries} if entries else {}, tallies)


class _Found(NamedTuple):
    links: Links
    chances: np.ndarray
    floor: float


def _searched(
    answerer: Answerer, relations: Sequence[int], search: Options, own: int, workers: WorkerPool
) -> dict[int, _Found]:
    """For each relation, its likeliest facts. One with fewer than `own` may be searched again."""
    found: dict[int, _Found] = {}
    for _ in range(_SEARCHES if relations else 0):
        links, chances = likeliest(answerer.probabilities, relations, search, workers)
        floor = float(chances[-1]) if len(chances) == search.top else 0.0
        for relation in relations:
            places = np.flatnonzero(relation_of(links.edges[:, 0]) == relation)
            found[relation] = _Found(links.at(places), chances[places], floor)
        crowded_out = [each for each in relations if len(found[each].chances) < own]
        if not floor or not 0 < len(crowded_out) < len(relations):
            break
        relations = crowded_out
    return found


def doubts(audit: Callable[[int], Sequence[Doubt]], rows: Rows, top: int) -> Listing:
    """Even clean data shows the few facts that have least support."""
    judged = audit(most := top * (LISTED_CELLS if rows.tables else LISTED))
    floor = 1 - judged[-1].probability if len(judged) == most else 0.0
    groups: defaultdict[str | None, list[Entry]] = defaultdict(list)
    chances = defaultdict[str, list[float]](list)
    for place, doubt in enumerate(judged):
        if (chance := 1 - doubt.probability) >= THRESHOLDS[0] or place < own_share(top, 1):
            row = rows.of_doubt(doubt)
            groups[doubt.fact[1] if row else None].append(Entry(doubt, chance, row))
            chances[doubt.fact[1]].append(chance)
    tallies = {relation: Tally.of(own, floor) for relation, own in chances.items()}
    cells_first = dict(sorted(groups.items(), key=lambda group: group[0] is None))
    return Listing(cells_first, tallies, floor)


def by_need(tables: Iterable[Table], listings: Sequence[Listing]) -> list[Table]:
    """The table with most to check comes first."""
    worth = Counter[str]()
    for listing in listings:
        worth.update({relation: tally.worth for relation, tally in listing.tallies.items()})
    return sorted(tables, key=lambda table: -sum(worth[each.relation] for each in table.columns))


def shared_out(wants: Mapping[str, int], room: int) -> Counter[str]:
    """Each gets what it wants, or else an equal part of the room that smaller wants leave."""
    given = Counter[str]()
    for place, (name, want) in enumerate(sorted(wants.items(), key=lambda each: each[1])):
        given[name] = min(want, max(1, room // (len(wants) - place)))
        room -= given[name]
    return given
