"""Parameters and their program as JSON and arrays."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mollifier._runtime.compute import to_arrays, to_tensors
from mollifier._runtime.storage import State
from mollifier.datalog._evidence.soft.neighbours import Neighbours
from mollifier.datalog._evidence.soft.program import Program
from mollifier.datalog._evidence.soft.symbols import Symbols
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._language.syntax import Atom, Rule, Template, Variable
from mollifier.datalog._settings.soft import SoftSettings
from mollifier.errors import MollifierError


def describe(symbols: Symbols, index: Neighbours | None) -> State:
    """The JSON and arrays that `rebuild` takes. The model's graph holds the facts."""
    program, graph = symbols.program, symbols.program.graph
    details = {
        "settings": asdict(symbols.settings),
        "relations": list(graph.relations),
        "unary": sorted(graph.facts.unary),
        "phrases": sorted(graph.facts.phrases),
        "constants": {name: graph.entity_numbers[name] for name in program.constants},
        "rules": [_to_lists(rule) for rule in program.rules],
        "templates": [[_to_lists(each.rule), each.copies] for each in program.templates],
        "dense": symbols.is_dense,
        "custom reader": symbols.projection is not None,
    }
    with torch.no_grad():
        named = symbols(program).predicates.vectors[: program.first_learned]
    return State(details, _nested({**symbols.state_dict(), "named": named}, index).tensors)


def rebuild(state: State, reader: nn.Module | None) -> Symbols:
    """Without its custom reader, each phrase keeps the vector that the reader gave it."""
    details, values = state.details, to_tensors(state.part("symbols").tensors)
    settings = SoftSettings(**details["settings"])
    entities = [""] * len(values["entities"])
    for name, number in details["constants"].items():
        entities[number] = name
    kinds = frozenset(details["unary"]), frozenset(details["phrases"])
    graph = Graph(Facts(entities, details["relations"], np.empty((0, 3), np.int32), *kinds))
    rules = [_from_lists(rule) for rule in details["rules"]]
    templates = [Template(_from_lists(rule), copies) for rule, copies in details["templates"]]
    if not details["custom reader"]:
        reader = None
    elif reader is None:
        settings = replace(settings, phrases="symbols")
        values = {k: v for k, v in values.items() if not k.startswith(("reader.", "projection"))}
    symbols = Symbols(Program(graph, rules, templates, settings.depth), settings, reader, 0)
    symbols.is_dense = details.get("dense", symbols.is_dense)  # Format 1 did not say.
    try:
        symbols.load_state_dict(values)
    except RuntimeError as error:
        if reader is None:
            raise ValueError(error) from None
        raise MollifierError(
            f"this reader does not fit the one that was trained. Give one like it.\n{error}"
        ) from None
    return symbols.eval()


def tensors(symbols: Symbols, index: Neighbours | None) -> State:
    """The parameters and the neighbours alone, for a checkpoint."""
    return _nested(symbols.state_dict(), index)


def load_tensors(symbols: Symbols, state: State) -> Neighbours | None:
    """The reverse of `tensors`: fill `symbols`, and give the neighbours."""
    symbols.load_state_dict(to_tensors(state.part("symbols").tensors))
    return index_in(state)


def index_in(state: State) -> Neighbours | None:
    found = state.part("index").tensors
    return Neighbours(**found) if found else None


def _nested(weights: Mapping[str, Tensor], index: Neighbours | None) -> State:
    parts = {"symbols": to_arrays(weights), "index": index._asdict() if index else {}}
    return State.nested({name: State({}, arrays) for name, arrays in parts.items()})


def _to_lists(rule: Rule) -> list[list[Any]]:
    """Each atom as its predicate and then its terms, with a variable's name in a list."""
    return [
        [atom.predicate, *([t.name] if isinstance(t, Variable) else t for t in atom.arguments)]
        for atom in (rule.head, *rule.body)
    ]


def _from_lists(atoms: list[list[Any]]) -> Rule:
    head, *body = (
        Atom(predicate, tuple(t if isinstance(t, str) else Variable(*t) for t in terms))
        for predicate, *terms in atoms
    )
    return Rule(head, tuple(body))
