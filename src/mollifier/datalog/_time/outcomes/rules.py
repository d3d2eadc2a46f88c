"""The rules of an outcome, as those that weigh most in the answers for some training examples."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.estimate import CountedRule, Estimate
from mollifier.datalog._cells.clues import Clues
from mollifier.datalog._cells.features import VALUE
from mollifier.datalog._inference.rules import LearnedRule
from mollifier.datalog._language.syntax import Compound, Rule, Value


def gathered(
    clues: Clues, rows: np.ndarray, answers: Iterable[Answer], labels: Mapping[str, str]
) -> Iterator[LearnedRule]:
    """The weightiest first. A weight is what the rule adds to these answers on average."""
    found: dict[Rule, LearnedRule] = {}
    for row, answer in zip(rows.tolist(), answers, strict=True):
        for each in answer.rules:
            if not (isinstance(each, CountedRule) and each.clause):
                continue
            clause, tried, right = each.clause, each.tried, each.right
            if each.kind == "trend" and not isinstance(answer, Estimate):
                clause, tried, right = _as_threshold(clause, clues, row, answer.entity)
            counts = (tried, right) if tried else (None, None)
            old = found.get(clause) or LearnedRule(
                clause, each.kind, 0.0, counts[0], counts[1], labels
            )
            found[clause] = replace(old, weight=old.weight + each.weight / len(rows))
    return iter(sorted(found.values(), key=lambda rule: -rule.weight))


def _as_threshold(trend: Rule, clues: Clues, row: int, name: str) -> tuple[Rule, int, int]:
    """A trend has no bound to be counted by, so it gets the row's side of the median."""
    feature = next(
        f for f in clues.features.values() if f.body[0].predicate == trend.body[0].predicate
    )
    own, values = feature.values[row], feature.values[clues.known]
    holds = values == own
    if not feature.categories:
        bound = float(f"{np.nanmedian(values):.3g}")
        holds = values > bound if own > bound else values <= bound
        test = Compound.of(">" if own > bound else "=<", VALUE, Value(f"{bound:.12g}"))
        trend = replace(trend, body=(*feature.body, test))
    is_right = clues.target.values[clues.known] == clues.target.categories.index(name)
    return trend, int(holds.sum()), int((holds & is_right).sum())
