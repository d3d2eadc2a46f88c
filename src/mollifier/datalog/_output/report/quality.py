"""How well the links were ranked, where enough facts were tried to say."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from mollifier.datalog._inference.evaluation import Evaluation
from mollifier.datalog._training.learned import Summary

FEWEST = 20  # Facts or cells. A figure from fewer would mislead, so only their count is shown.


class Quality(NamedTuple):
    """How well some `facts` were ranked. A model of format 1 has no `first_right`."""

    facts: int
    mrr: float
    first_right: float | None


def measured(
    summary: Summary, tested: Evaluation | None, relations: Collection[str]
) -> dict[str, Quality]:
    """For each relation that was tested, or else for those of `relations` that were validated."""
    if tested:
        return {n: Quality(r.triples, r.mrr, r.hits[1]) for n, r in tested.relations.items()}
    return {
        name: Quality(*figures, summary.first_right.get(name))
        for name, figures in summary.quality.items()
        if name in relations
    }


def overall(qualities: Iterable[Quality]) -> Quality:
    qualities = list(qualities)
    facts = sum(each.facts for each in qualities)
    mrr = sum(each.facts * each.mrr for each in qualities) / max(1, facts)
    firsts = [each.facts * each.first_right for each in qualities if each.first_right is not None]
    return Quality(facts, mrr, sum(firsts) / max(1, facts) if firsts else None)
