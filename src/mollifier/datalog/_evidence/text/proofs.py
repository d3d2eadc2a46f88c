"""From a comparison's product to the stored facts and the words that it rests on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mollifier.datalog._evidence.text.comparisons import Comparison
from mollifier.datalog._evidence.text.neighbours import Neighbours
from mollifier.datalog._evidence.text.profiles import Profile
from mollifier.datalog._evidence.text.words import Words
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import rows_of
from mollifier.datalog._language.proofs import Derivation, Match

_PHRASES_SHOWN = 3
_AROUND = {"neighbours": "the neighbours of", "second neighbours": "the neighbours' neighbours of"}


class Witness(NamedTuple):
    """A path of stored facts to an entity whose own words give part of a product."""

    path: list[int]
    amounts: dict[int, float]  # Each term's part of the product.


def witnesses(profile: Profile, witness: Witness, limit: int) -> Iterator[Witness]:
    """The weightiest few of the entities whose words the end of a path has gathered.

    Each term's amount is shared among them as they contributed it.
    """
    if profile.steps is None or profile.inner is None:
        yield witness
        return
    steps, terms = profile.steps[witness.path[-1:]], np.array([*witness.amounts])
    given: csr_array = profile.inner.table[steps.indices][:, terms]
    amounts = given.data * steps.data[rows_of(given)]
    totals = np.bincount(given.indices, amounts, len(terms))
    amounts = amounts * np.array([*witness.amounts.values()])[given.indices] / totals[given.indices]
    sums = np.bincount(rows_of(given), amounts, given.shape[0])
    for row in np.argsort(-sums, kind="stable")[: min(limit, np.count_nonzero(sums))]:
        own = slice(*given.indptr[row : row + 2])
        theirs = dict(zip(terms[given.indices[own]].tolist(), amounts[own].tolist(), strict=True))
        path = [*witness.path, int(steps.indices[row])]
        yield from witnesses(profile.inner, Witness(path, theirs), 1)


def derivation(
    graph: Graph, words: Words, how: Comparison, direction: int, other: int, witness: Witness
) -> Derivation | None:
    """The proof that `other` answers the start of the witness's path in a direction.

    There is none if the path passes through either of the two, since no words then tell anything.
    """
    (start, *_), end = witness.path, witness.path[-1]
    if other in witness.path or start in witness.path[1:]:
        return None
    goal, note = graph.atom(direction, start, other), _note(words, how, other, end, witness)
    if how.whose in ("answers", "votes"):
        table = words.table("spelling" if how.plain == "spelling" else "text")
        closeness = min(1.0, float(table[[other]].multiply(table[[end]]).sum()))
        match = Match(graph.entities[other], graph.entities[end], closeness)
        return Derivation(goal, graph.atom(direction, start, end), matches=(match,), note=note)
    facts = map(Neighbours(graph).fact, witness.path, witness.path[1:])
    return Derivation(goal, premises=tuple(Derivation(fact, fact) for fact in facts), note=note)


def has_title(how: Comparison) -> bool:
    """Whether a comparison reads the texts of entities that the answer does not itself name."""
    return how.whose in _AROUND and how.gathered == "text"


def title(words: Words, how: Comparison, other: int, witness: Witness) -> str:
    """Such as: “elm” shares “deciduous”, “leaves” with the neighbours of “tree”."""
    one, two = _name(words, other), _name(words, witness.path[0])
    return f"{one} shares {_listed(words, how, other, witness)} with {_AROUND[how.whose]} {two}"


def _name(words: Words, entity: int) -> str:
    return f"“{words.names[entity] or words.entities[entity]}”"


def _listed(words: Words, how: Comparison, other: int, witness: Witness) -> str:
    phrases = words.phrases(how.plain, other, witness.amounts)[:_PHRASES_SHOWN]
    return ", ".join(f"“{phrase}”" for phrase in phrases)


def _note(words: Words, how: Comparison, other: int, end: int, witness: Witness) -> str:
    one, two, listed = _name(words, other), _name(words, end), _listed(words, how, other, witness)
    if how.plain == "spelling":
        return f"the names {one} and {two} share {listed}"
    if how.gathered != "name_shares":
        return f"{one} reads like {two}: both have {listed}"
    field = {"description": "the description of", "name": "the name", "keywords": "the text of"}
    whole = listed.casefold() == two.casefold()
    return f"{field[how.plain]} {one} mentions {two if whole else f'{listed}, as in {two}'}"
