"""The rules of an outcome, as those that weigh most in the answers for some training examples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.estimate import CountedRule
from mollifier.datalog._inference.rules import LearnedRule
from mollifier.datalog._language.syntax import Rule


def gathered(answers: Sequence[Answer], labels: Mapping[str, str]) -> Iterator[LearnedRule]:
    """The weightiest first. A weight is what the rule adds to these answers on average."""
    found: dict[Rule, LearnedRule] = {}
    for each in (rule for answer in answers for rule in answer.rules):
        if isinstance(each, CountedRule) and each.clause:
            tried, right = (each.tried, each.right) if each.tried else (None, None)
            new = LearnedRule(each.clause, each.kind, 0.0, tried, right, labels)
            old = found.get(each.clause, new)
            found[each.clause] = replace(old, weight=old.weight + each.weight / len(answers))
    return iter(sorted(found.values(), key=lambda rule: -rule.weight))
