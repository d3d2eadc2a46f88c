"""A task in Popper's form: a folder with `bk.pl`, `exs.pl` and perhaps `bias.pl`."""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import product
from pathlib import Path

from mollifier._runtime.progress import log
from mollifier.datalog._exact import MAX_FACTS, TooManyFacts
from mollifier.datalog._exact.cases import UnsafeError
from mollifier.datalog._exact.database import Predicate
from mollifier.datalog._exact.theory import Theory
from mollifier.datalog._language.parser import Question, parse_examples, parse_program
from mollifier.datalog._language.syntax import Atom, Variable
from mollifier.datalog._learning.bias import Bias, Types
from mollifier.datalog._learning.worlds import World
from mollifier.datalog._programs.program import answers
from mollifier.datalog._programs.requests import grounded_facts
from mollifier.datalog._reading.files import File
from mollifier.errors import MollifierError, SourceError

_MOST_CALLS = 50_000  # Of a background rule that only tests the values that it is given.
_COMMENT = re.compile(r"%\*(?s:.*?)\*%|%.*")
_END = re.compile(r"(?<!\.)\.(?![.\d])")
_TUPLE = re.compile(r",\s*\(([^()]*?),?\s*\)")
_SINGLE = re.compile(
    r"#count\s*\{\s*(\w+)\s*:\s*var_type\(\w+,\s*\1,\s*(\w+)\)\s*\}\s*(?:!=|>)\s*1\b"
)


def read_folder(folder: Path) -> tuple[World, Bias]:
    """The background's facts, with all that its rules derive, and the examples."""
    if missing := [name for name in ("bk.pl", "exs.pl") if not (folder / name).is_file()]:
        raise MollifierError(
            f"{folder} has no {missing[0]}. A task's folder holds its background in bk.pl, and "
            "examples such as pos(f(a)). and neg(f(b)). in exs.pl."
        )
    file = File.at(folder / "exs.pl")
    examples = dict.fromkeys(parse_examples(file.text(), file.name))
    if not examples:
        raise MollifierError(f"{file.name} holds no examples. Write pos(f(a)). or neg(f(b)).")
    file = File.at(folder / "bk.pl")
    background = Theory(parse_program(file.text(), file.name, any_directive=True), top_down=True)
    heads, listed, types, single = _declarations(folder / "bias.pl")
    if heads and (others := {Predicate.of(atom) for atom, _ in examples} - heads):
        raise MollifierError(
            f"{folder / 'exs.pl'} has examples of {min(others)}, which is no head_pred of bias.pl."
        )
    facts, tests = [], []
    for predicate in listed or sorted(background.defined()):
        if predicate not in background.defined() | heads:
            log.warning("%s is a body_pred, but %s has no facts of it.", predicate, file.name)
        elif predicate in background.defined():
            try:
                facts += _all_of(predicate, background)
            except (UnsafeError, TooManyFacts):
                tests.append(predicate)
    atoms = [*facts, *(atom for atom, _ in examples)]
    facts += [fact for test in tests for fact in _tested(test, background, atoms, types)]
    true, false = (
        tuple(atom for atom, label in examples if label is each) for each in (True, False)
    )
    bias = Bias(types, single, frozenset(tests), may_differ=not listed)
    return World(tuple(facts), true, false, is_story=False), bias


def _declarations(path: Path) -> tuple[set[Predicate], list[Predicate], Types, frozenset[Hashable]]:
    """The heads, the predicates for bodies, their types, and the types of a single variable.

    The file is an answer set program. What of it is also Datalog is run, with tuples spread out.
    """
    text = _COMMENT.sub("", File.at(path).text()) if path.is_file() else ""
    clauses = []
    for statement in _END.split(text):
        with contextlib.suppress(SourceError):
            parsed = [*parse_program(_TUPLE.sub(r", \1", statement) + ".", path.name)]
            Theory(parsed, quiet=True)
            clauses += parsed
    theory = Theory(clauses, quiet=True)
    heads, bodies = (
        [
            Predicate(str(name), int(str(arity)))
            for name, arity in (fact.arguments for fact in _all_of(Predicate(kind, 2), theory))
            if str(arity).isdecimal()
        ]
        for kind in ("head_pred", "body_pred")
    )
    types = {
        Predicate(str(fact.arguments[0]), declared.arity - 1): fact.arguments[1:]
        for declared in theory.defined()
        if declared.name == "type" and declared.arity > 1
        for fact in _all_of(declared, theory)
    }
    return set(heads), bodies, types, frozenset(kind for _, kind in _SINGLE.findall(text))


def _all_of(predicate: Predicate, theory: Theory) -> list[Atom]:
    if predicate not in theory.defined():
        return []
    goal = Atom(predicate.name, tuple(Variable(f"X{n}") for n in range(predicate.arity)))
    found = answers(theory, Question((goal,)), MAX_FACTS, proofs=False)
    if not found and theory.calls([goal]):  # As with `nonvar(X), X > 0`, it may only fail unbound.
        raise TooManyFacts
    return [Atom(predicate.name, tuple(each.values())) for each in found]


def _tested(
    predicate: Predicate, theory: Theory, atoms: list[Atom], types: Types
) -> Iterator[Atom]:
    """The facts of a rule such as `less(A, B) :- A < B`, over the things of the right types."""
    things: defaultdict[Hashable, set[str]] = defaultdict(set)
    for atom in atoms:
        things[None].update(map(str, atom.arguments))
        for kind, thing in zip(types.get(Predicate.of(atom), ()), atom.arguments, strict=False):
            things[kind].add(str(thing))
    values = [sorted(things[kind]) for kind in types.get(predicate, [None] * predicate.arity)]
    if math.prod(map(len, values)) > _MOST_CALLS:
        log.warning(
            "%s is left out: its rule needs values for its arguments, and there are over %d to "
            "try. Give it narrower types in bias.pl.",
            predicate,
            _MOST_CALLS,
        )
        return
    calls = [Atom(predicate.name, row) for row in product(*values)]
    ground, nodes = grounded_facts(theory, calls, MAX_FACTS, one_by_one=True)
    yield from (call for call, node in zip(calls, nodes, strict=True) if ground.instances[node])
