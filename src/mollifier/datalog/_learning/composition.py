"""Rules `r(X, Y) :- p(X, Z), q(Z, Y)` from stories that give only the relation between their ends.

The path between a story's ends is a sentence of a probabilistic grammar whose symbols are
relations, and its answer is the start symbol. Expectation maximisation over all bracketings (the
inside-outside algorithm) finds the few productions that explain the stories, even for pairs that
no story names. Symbols are invented where the named ones leave stories unexplained.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import count, islice

import torch
from jaxtyping import Float, Int64
from torch import Tensor

from mollifier._runtime.deadline import Deadline
from mollifier.datalog._language.syntax import Atom, Rule, Variable
from mollifier.datalog._learning.worlds import World
from mollifier.errors import MollifierError

Step = tuple[str, bool]  # A relation, and whether it is followed backwards.
Sentence = tuple[str, tuple[Step, ...]]  # A story's answer, and its path.

MOST_SYMBOLS = 100  # The table of productions has the cube of this many cells.

_INVENTED = (0, 2, 4, 8, 16)  # How many symbols each attempt may invent.
_RELUCTANCE = 0.1  # At first, a body with an invented symbol is this much less likely.
_STEPS = 100
_SETTLED = 1e-5  # A smaller relative gain in likelihood ends an attempt.
_LEAST_USES = 1.0  # A production that the stories are expected to use less often is dropped.
_X, _Y, _Z = map(Variable, "XYZ")


def compositions(stories: Sequence[World], deadline: Deadline, seed: int) -> Iterator[list[Rule]]:
    """Programs with more and more invented relations, for the caller to stop at one that fits."""
    paths = ((story.true[0].predicate, _path(story)) for story in stories)
    sentences = Counter((answer, path) for answer, path in paths if path)
    steps = {step for _, path in sentences for step in path}
    named = sorted(steps | {(answer, False) for answer, _ in sentences})
    if not sentences or len(named) > MOST_SYMBOLS:
        raise MollifierError(
            f"stories need facts that join the two ends of their query, in at most {MOST_SYMBOLS} "
            f"relations. Found {len(named)} on such paths. Give them as true and false atoms."
        )
    taken = {atom.predicate for story in stories for atom in (*story.facts, *story.true)}
    generator = torch.Generator().manual_seed(seed)
    for invented in _INVENTED:
        names = (name for number in count(1) if (name := f"invented_{number}") not in taken)
        symbols = [*named, *((name, False) for name in islice(names, invented))]
        uses = _expected_uses(sentences, symbols, len(named), generator, deadline)
        rules = [
            Rule(_atom(symbols[r], _X, _Y), (_atom(symbols[p], _X, _Z), _atom(symbols[q], _Z, _Y)))
            for r, p, q in (uses >= _LEAST_USES - 1e-3).nonzero().tolist()
        ]
        lone = {(answer, path[0]) for answer, path in sentences if len(path) == 1}
        yield rules + [
            Rule(Atom(answer, (_X, _Y)), (_atom(step, _X, _Y),))
            for answer, step in sorted(lone)
            if step != (answer, False)
        ]


def _expected_uses(
    sentences: Counter[Sentence],
    symbols: list[Step],
    named: int,
    generator: torch.Generator,
    deadline: Deadline,
) -> Float[Tensor, "head left right"]:
    """How often the stories use each production, under the grammar that best explains them.

    The gradient of the log likelihood by a log probability is that production's expected count.
    A named relation counts only the productions that conclude a story, whose answer bears them
    out. Otherwise it would come to stand for some pair that has no name, in a false rule.
    """
    size, number = len(symbols), {symbol: place for place, symbol in enumerate(symbols)}
    by_length = defaultdict(list)
    for (answer, path), times in sentences.items():
        by_length[len(path)].append([times, number[answer, False], *map(number.__getitem__, path)])
    batches = [torch.tensor(rows) for length, rows in sorted(by_length.items()) if length > 1]
    uses = torch.rand(size, size, size, generator=generator, dtype=torch.double) ** 4
    uses[:named] = 1
    uses[:named, named:] = uses[:named, :, named:] = _RELUCTANCE
    before = -torch.inf
    for _ in range(_STEPS * bool(batches)):
        chances = uses / uses.sum((1, 2), keepdim=True).clamp(min=1e-300)
        inner, top = (chances.clone().requires_grad_() for _ in range(2))
        parts = [rows[:, 0].double() @ _inside(inner, top, rows).log() for rows in batches]
        likelihood = torch.stack(parts).sum()
        within, at_top = torch.autograd.grad(likelihood, [inner, top], materialize_grads=True)
        uses = chances * torch.cat([at_top[:named], within[named:]])
        uses[uses < 1e-30] = 0  # Subnormal numbers are slow.
        if abs(likelihood.item() - before) < _SETTLED * -likelihood.item() or deadline.is_up():
            break
        before = likelihood.item()
    return uses * bool(batches)


def _inside(
    inner: Float[Tensor, "head left right"],
    top: Float[Tensor, "head left right"],
    rows: Int64[Tensor, "stories _"],
) -> Float[Tensor, " stories"]:
    """The probability that each story's answer expands to its path, first by `top`."""
    whole, paths = rows.shape[1] - 2, rows[:, 2:]
    spans = {1: torch.eye(len(top), dtype=top.dtype)[paths]}  # By length: story, start, symbol.
    for length in range(2, whole + 1):
        lefts = torch.stack([spans[n][:, : whole - length + 1] for n in range(1, length)], 3)
        rights = torch.stack([spans[length - n][:, n:] for n in range(1, length)], 2)
        spans[length] = (lefts @ rights).flatten(2) @ (inner if length < whole else top).flatten(
            1
        ).T
    return spans[whole][:, 0].gather(1, rows[:, 1:2])[:, 0] + 1e-300


def _path(story: World) -> tuple[Step, ...]:
    """A shortest path between a story's ends: along the facts, or failing that against some."""
    start, end = story.true[0].arguments
    pairs = [(fact.predicate, *fact.arguments) for fact in story.facts if len(fact.arguments) == 2]
    forwards = [(subject, (name, False), object_) for name, subject, object_ in pairs]
    backwards = [(object_, (name, True), subject) for name, subject, object_ in pairs]
    for edges in (forwards, forwards + backwards):
        waiting, seen = deque([(start, tuple[Step, ...]())]), {start}
        while waiting:
            here, path = waiting.popleft()
            for source, step, target in edges:
                if source == here and target == end:
                    return (*path, step)
                if source == here and target not in seen:
                    seen.add(target)
                    waiting.append((target, (*path, step)))
    return ()


def _atom(step: Step, source: Variable, target: Variable) -> Atom:
    name, backwards = step
    return Atom(name, (target, source) if backwards else (source, target))
