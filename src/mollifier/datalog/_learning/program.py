"""`learn`, and the program that it returns."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from mollifier._runtime import outputs
from mollifier._runtime.deadline import Deadline
from mollifier._runtime.files import PathLike
from mollifier._runtime.progress import log
from mollifier.datalog._exact.database import Predicate
from mollifier.datalog._language.syntax import Choice, Rule, plain_atoms
from mollifier.datalog._learning.bias import Bias
from mollifier.datalog._learning.judging import Trial
from mollifier.datalog._learning.popper import read_folder
from mollifier.datalog._learning.search import search
from mollifier.datalog._learning.worlds import Examples, World, read_worlds
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    import polars as pl

_WORTH_INVENTING = 0.005  # What more invented relations must add to the share of stories answered.


class Accuracy(NamedTuple):
    """`examples` counts stories, and true and false atoms."""

    examples: int
    accuracy: float


@dataclass(frozen=True)
class LearnedProgram:
    """Rules, and how they fare. As text it is a program, to be joined with a world's facts."""

    rules: Sequence[Rule]
    seconds: float
    train: Accuracy
    test: Accuracy | None
    _stated: frozenset[Predicate]  # The predicates that worlds have facts of.

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the program. Only with `force` does it replace a file of another kind."""
        with outputs.writing(path, outputs.RULES, force=force) as temporary:
            temporary.write_text(str(self), "utf-8")

    def to_json(self) -> dict[str, Any]:
        return {
            "rules": len(self.rules),
            "clauses": [*map(str, self.rules)],
            "seconds": self.seconds,
            "train": self.train._asdict(),
            "test": self.test and self.test._asdict(),
        }

    def to_frame(self) -> "pl.DataFrame":
        import polars as pl

        rows = [(str(Rule(rule.head, rule.body)), _weight(rule)) for rule in self.rules]
        return pl.DataFrame(rows, {"rule": pl.String, "weight": pl.Float64}, orient="row")

    def __str__(self) -> str:
        """Without weights, it has the directives that let SWI-Prolog run it beside any facts."""
        lines = [f"{rule}.\n" for rule in self.rules]
        if any(rule.choice for rule in self.rules):
            return "".join(lines)
        heads = {Predicate.of(rule.head) for rule in self.rules}
        used = {Predicate.of(goal) for rule in self.rules for goal in plain_atoms(rule.body)}
        declared = {"multifile": (used | heads) & self._stated, "table": heads}
        directives = [
            f":- {word} {', '.join(map(str, sorted(predicates)))}.\n"
            for word, predicates in declared.items()
            if predicates
        ]
        return "".join(directives + lines)


def learn(
    examples: Examples,
    *,
    test: Examples | None = None,
    crisp: bool = False,
    time: float = 120,
    seed: int = 0,
) -> LearnedProgram:
    """Learn a short program, which may be recursive, from examples.

    `examples` and `test` are files of JSON Lines, or lists of such lines. Each is a world, with
    `facts` and `true` and `false` atoms, or a story with `facts`, a `query` and its `answer`.
    Or they are folders with Popper's `bk.pl`, `exs.pl` and `bias.pl`.
    A `crisp` program has no weights. After `time` seconds, the best so far is returned.
    """
    if not time > 0 or seed < 0:
        raise MollifierError("time must be above 0, and seed 0 or more.")
    start, deadline = perf_counter(), Deadline(time)
    (worlds, bias), tests = _read(examples), None if test is None else _read(test)[0]
    answers = sorted({world.true[0].predicate for world in worlds if world.is_story})
    if all(world.is_story for world in worlds):
        rules = _from_stories(worlds, answers, deadline, seed)
    elif not answers and any(w.facts for w in worlds) and any(w.true for w in worlds):
        rules = search(worlds, bias, deadline, seed)
    else:
        raise MollifierError(
            "the examples must all be stories, or all be worlds, with some facts to learn from and "
            "some true atoms to learn."
        )
    if crisp:
        rules = [Rule(rule.head, rule.body) for rule in rules if _weight(rule) >= 0.5]
    if deadline.is_up():
        log.warning("Time ran out, so this is the best program so far. --time gives more.")
    fitted = Accuracy(*Trial(rules, worlds, answers).accuracy())
    tested = None if tests is None else Accuracy(*Trial(rules, tests, answers).accuracy())
    stated = frozenset(Predicate.of(fact) for world in worlds for fact in world.facts)
    return LearnedProgram(rules, perf_counter() - start, fitted, tested, stated)


def _read(examples: Examples) -> tuple[list[World], Bias]:
    if isinstance(examples, str | os.PathLike) and Path(examples).is_dir():
        world, bias = read_folder(Path(examples))
        return [world], bias
    return read_worlds(examples), Bias()


def _from_stories(
    stories: Sequence[World], answers: Sequence[str], deadline: Deadline, seed: int
) -> list[Rule]:
    from mollifier.datalog._learning.composition import compositions  # It needs PyTorch.

    commonest = Counter[object]()  # A story that has several answers cannot always be right.
    for story, times in Counter(stories).items():
        told = story.facts, story.true[0].arguments
        commonest[told] = max(commonest[told], times)
    best: tuple[float, list[Rule]] = (-1.0, [])
    for found in compositions(stories, deadline, seed):
        unweighed = [replace(rule, choice=Choice((0.5,))) for rule in found]
        rules = Trial(unweighed, stories, answers).reweighted()
        _, accuracy = Trial(rules, stories, answers).accuracy()
        if accuracy > best[0] + _WORTH_INVENTING:
            best = accuracy, rules
        if best[0] + _WORTH_INVENTING >= commonest.total() / len(stories) or deadline.is_up():
            break
    return best[1]


def _weight(rule: Rule) -> float:
    return rule.choice.probabilities[0] if rule.choice else 1.0
