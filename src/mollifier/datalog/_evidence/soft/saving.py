"""Parameters and their program as JSON and arrays."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mollifier._runtime.compute import to_arrays
from mollifier.datalog._evidence.soft.neighbours import Neighbours
from mollifier.datalog._evidence.soft.program import Program
from mollifier.datalog._evidence.soft.symbols import Symbols
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._language.syntax import Atom, Rule, Template, Variable
from mollifier.datalog._settings.soft import SoftSettings
from mollifier.errors import MollifierError

Arrays = dict[str, np.ndarray]


def describe(symbols: Symbols) -> tuple[dict[str, Any], Arrays]:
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
    return details, arrays("symbols", {**symbols.state_dict(), "named": named})


def rebuild(details: Mapping[str, Any], saved: Arrays, reader: nn.Module | None) -> Symbols:
    """Without its custom reader, each phrase keeps the vector that the reader gave it."""
    values, settings = tensors("symbols", saved), SoftSettings(**details["settings"])
    entities = [""] * len(values["entities"])
    for name, number in details["constants"].items():
        entities[number] = name
    kinds = (frozenset(details[kind]) for kind in ("unary", "phrases"))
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


def arrays(prefix: str, values: Mapping[str, Tensor]) -> Arrays:
    return {f"{prefix}/{k}": value for k, value in to_arrays(values).items()}


def tensors(prefix: str, saved: Arrays) -> dict[str, Tensor]:
    mine = (name for name in saved if name.startswith(f"{prefix}/"))
    return {name.partition("/")[2]: torch.tensor(saved[name]) for name in mine}


def index_arrays(prefix: str, index: Neighbours | None) -> Arrays:
    return {f"{prefix}/{k}": value for k, value in index._asdict().items()} if index else {}


def index_from(prefix: str, saved: Arrays) -> Neighbours | None:
    found = {name: tensor.numpy() for name, tensor in tensors(prefix, saved).items()}
    return Neighbours(**found) if found else None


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
