"""Ridge regression on bags of things: a row's words, its lists and its rarer categories."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from mollifier.datalog._cells import wording
from mollifier.datalog._cells.clues import Clues, Reason, Shares, Term, Tie, within
from mollifier.datalog._cells.features import ROW, VALUE
from mollifier.datalog._language.syntax import Atom, Variable
from mollifier.datalog._trees import Rows, Split

_MOST_THINGS = 8000  # Of one bag: the commonest.
_MOST_LINKS = 100  # A row with more neighbours than this passes on no words.
_THINGS_SHOWN = 3


@dataclass(frozen=True, eq=False)
class Bag:
    tie: str
    things: list[str]
    rarity: Float[np.ndarray, " things"]  # The inverse document frequency.


@dataclass(frozen=True, eq=False)
class Words:
    """With `links`, a row's bags are averaged with those of the rows within two such links."""

    bags: list[Bag]
    links: list[str]
    weights: Float[np.ndarray, "things splits outputs"]

    def __call__(self, clues: Clues, rows: Rows, shares: Shares) -> np.ndarray:
        scores = _table(clues, self.bags, self.links, rows) @ self.weights.reshape(
            len(self.weights), -1
        )
        return np.einsum("rs,rso->ro", shares, scores.reshape(len(rows), *self.weights.shape[1:]))

    def times(self, factor: float) -> "Words":
        return replace(self, weights=self.weights * np.float64(factor))

    def terms(
        self, clues: Clues, rows: Rows, shares: Shares, outputs: Int[np.ndarray, " rows"]
    ) -> Iterator[list[Term]]:
        """For each row, a term for each bag, whose rule names the things that counted most."""
        shares, outputs = within(shares, outputs, self.weights.shape[2])
        table = _table(clues, self.bags, self.links, rows)
        owners = np.repeat(np.arange(len(rows)), np.diff(table.indptr))
        weights = self.weights[table.indices, :, outputs[owners]]
        products = table.data * (weights * shares[owners]).sum(axis=1)
        ends = np.cumsum([len(bag.things) for bag in self.bags])
        for row, first, last in zip(rows.tolist(), table.indptr, table.indptr[1:], strict=False):
            things, own, terms = table.indices[first:last], products[first:last], []
            bags = ends.searchsorted(things, "right")
            for place in np.unique(bags).tolist():
                bag, inside = self.bags[place], bags == place
                places, weights = things[inside] - ends[place] + len(bag.things), own[inside]
                reason = partial(self._reason, clues, bag, row, places, weights)
                column = clues.ties[bag.tie].column + " of linked rows" * bool(self.links)
                terms.append(Term(float(weights.sum()), "words", column, reason))
            yield terms

    def _reason(
        self, clues: Clues, bag: Bag, row: int, places: np.ndarray, weights: np.ndarray
    ) -> Reason:
        tie, toward = clues.ties[bag.tie], weights * np.sign(weights.sum())
        best = np.argsort(-toward)[: min(_THINGS_SHOWN, max(1, (toward > 0).sum()))]
        names = [bag.things[place] for place in places[best].tolist()]
        thing = tie.places[names[0]]
        others = ", ".join(f"“{name}”" for name in names[1:])
        note = others and f"{others} {'point' if len(names) > 2 else 'points'} the same way"
        holder, body, facts = row, wording.having(tie.body, names[0]), list[Atom]()
        if thing not in tie.held_by(row):
            holder, steps, facts = _route(clues, self.links, row, tie.holding(thing))
            end = Variable(f"Z{len(facts)}")
            body = steps + wording.substituted(tie.body, {ROW: end, VALUE: names[0]})
        rule = wording.rule_for(clues.target, wording.ANSWER, body)
        holders = tie.holding(thing)
        targets = clues.lent[holders[holders != row]] if holder == row else None
        return Reason(rule, [*facts, *tie.facts(holder, thing)], note, targets)


def fit(
    clues: Clues,
    ties: Sequence[Tie],
    links: Sequence[str],
    rows: Rows,
    targets: Float[np.ndarray, "rows splits outputs"],
    splits: Sequence[Split],
    ridge: float,
) -> Words | None:
    """None if no thing recurs. All splits and outputs are solved at once, in the dual form."""
    bags = [bag for tie in ties if (bag := _bag(tie, None if links else rows)).things]
    if not bags:
        return None
    table = _table(clues, bags, links, rows)
    across = table.T.tocsr()
    used = np.zeros((len(rows), len(splits), 1), np.float32)
    for place, split in enumerate(splits):
        used[split.train, place] = 1
    wanted = (targets * used).astype(np.float32)

    def times_kernel(flat: np.ndarray) -> np.ndarray:
        product = table @ (across @ flat.reshape(len(rows), -1))
        return (product.reshape(wanted.shape) * used).ravel() + ridge * flat

    system = LinearOperator((wanted.size, wanted.size), times_kernel, dtype=np.float32)
    duals, _ = cg(system, wanted.ravel(), rtol=0.02, maxiter=25)
    weights = across @ duals.reshape(len(rows), -1)
    return Words(bags, list(links), weights.reshape(-1, *wanted.shape[1:]))


def _bag(tie: Tie, rows: Rows | None) -> Bag:
    holds = tie.holds if rows is None else tie.holds[rows]
    counts = np.bincount(holds.indices, minlength=holds.shape[1])
    kept = np.argsort(-counts, kind="stable")[: min(_MOST_THINGS, (counts > 1).sum())]
    rarity = 1 + np.log((1 + holds.shape[0]) / (1 + counts[kept]))
    return Bag(tie.name, [tie.things[place] for place in kept.tolist()], rarity.astype(np.float32))


def _table(clues: Clues, bags: Sequence[Bag], links: Sequence[str], rows: Rows) -> sparse.csr_array:
    """TF-IDF, in which each bag of each row has length 1."""
    if links:
        step = _step(clues, links)
        reach = step[rows] @ step
        near = np.unique(reach.indices)
        return _of_length_one(reach[:, near] @ _table(clues, bags, (), near))
    parts = []
    for bag in bags:
        if (tie := clues.ties.get(bag.tie)) is None:
            parts.append(sparse.csr_array((len(rows), len(bag.things)), dtype=np.float32))
            continue
        places = np.array([tie.places.get(thing, -1) for thing in bag.things])
        own = np.flatnonzero(places >= 0)
        shape = (len(tie.things), len(bag.things))
        renumbering = sparse.csr_array((bag.rarity[own], (places[own], own)), shape)
        parts.append(_of_length_one(tie.holds[rows] @ renumbering))
    return sparse.hstack(parts, "csr")


def _of_length_one(table: sparse.csr_array) -> sparse.csr_array:
    lengths = np.sqrt((table * table).sum(axis=1))
    table.data /= np.repeat(lengths, np.diff(table.indptr))
    return table.astype(np.float32)


def _step(clues: Clues, links: Sequence[str]) -> sparse.csr_array:
    """From each row to itself and its neighbours, weighted as in a graph convolution."""
    itself = sparse.eye_array(len(clues.entities), format="csr")
    joined = sum((clues.ties[name].neighbours for name in links if name in clues.ties), 0 * itself)
    is_usable = sparse.diags_array((joined.sum(axis=1) <= _MOST_LINKS).astype(float))
    joined = ((is_usable @ joined @ is_usable + itself) > 0).astype(float)
    damping = sparse.diags_array(joined.sum(axis=1) ** -0.5)
    return (damping @ joined @ damping).tocsr()


def _route(
    clues: Clues, links: Sequence[str], row: int, ends: Rows
) -> tuple[int, list[Atom], list[Atom]]:
    """One of `ends` within two links of `row`, with the goals and the facts that lead to it."""
    wanted, routes = set(ends.tolist()), [(row, list[Atom](), list[Atom]())]
    for here, goals, facts in routes:  # It grows as it is read, so the search is by breadth.
        start, end = Variable(f"Z{len(facts)}") if facts else ROW, Variable(f"Z{len(facts) + 1}")
        for tie in (clues.ties[name] for name in links if name in clues.ties and len(facts) < 2):
            assert tie.rows is not None
            step = wording.substituted(tie.body, {ROW: start, VALUE: end})
            for thing in tie.held_by(here).tolist():
                route = (int(tie.rows[thing]), goals + step, [*facts, *tie.facts(here, thing)])
                if route[0] in wanted:
                    return route
                routes += [route] * (route[0] >= 0)
    raise AssertionError("a word came from a row that no links reach")
