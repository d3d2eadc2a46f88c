"""Where training starts: templates at rules that hold, and entities near those like them.

The gradient reaches only the proofs that the search finds. From a random start, as in the thesis,
it takes many epochs for the right ones to be among them, and some never are.
"""

import math

import numpy as np
import torch
from jaxtyping import Float32
from scipy.sparse import csr_array
from torch import Tensor

from mollifier._runtime.deadline import Stop
from mollifier.datalog._evidence.soft.instantiations import Instantiation, instantiations
from mollifier.datalog._evidence.soft.plan import Shape
from mollifier.datalog._evidence.soft.reader import MeanOfTokens, tokens
from mollifier.datalog._evidence.soft.symbols import Symbols
from mollifier.datalog._evidence.soft.tables import distinct
from mollifier.datalog._graph.facts import Triples
from mollifier.datalog._graph.index import Graph, both_ways

Vectors = Float32[np.ndarray, "entities dimension"]

# These only set where gradient descent begins, so a saved model does not depend on them.
# A learned predicate starts as a mixture in which one relation has this share. For a head, the
# share lies between the two, by the confidence of the rule that it starts from.
_SURE = 0.95
_UNSURE = 0.5
_ROUNDS = 3  # Rounds of averaging vectors. Each lets similarity travel one step further.
# An entity's vector starts as the mean of those that share its traits, with these weights for:
_LINKS = 0.7  # the mean of the entities that it is linked to, and
_OWN = 0.3  # a random vector of its own.


@torch.no_grad()
def start_from_data(symbols: Symbols, rng: np.random.Generator, stop: Stop) -> None:
    """Initialise `symbols` in place. Once `stop` says so, the templates left stay random."""
    _start_templates(symbols, rng, stop)
    graph = symbols.program.graph
    triples = _by_tokens(graph) if isinstance(symbols.reader, MeanOfTokens) else graph.triples
    blended = _blended(symbols.entities.numpy(), triples)
    symbols.entities.copy_(torch.from_numpy(blended) * symbols.entities.norm(dim=1).mean())


def _start_templates(symbols: Symbols, rng: np.random.Generator, stop: Stop) -> None:
    """Give each copy an instantiation that no other has. Copies that are left over stay random."""
    program = symbols.program
    vectors = symbols(program).predicates.vectors
    taken: set[tuple[Shape, tuple[int, ...]]] = set()
    first = len(program.rules)
    for template in program.templates:
        copies = program.clauses[first : first + template.copies]
        first += template.copies
        if not copies or max(copies[0].predicates) < program.first_learned or stop():
            continue
        shape, _ = program.shape(template.rule)
        found = instantiations(program, copies[0], rng)
        fresh = (
            instantiation
            for instantiation in found
            if (shape, instantiation.predicates) not in taken
        )
        for copy, instantiation in zip(copies, fresh, strict=False):
            taken.add((shape, instantiation.predicates))
            _move_to(symbols, vectors, copy.predicates, instantiation)


def _move_to(
    symbols: Symbols, vectors: Tensor, predicates: tuple[int, ...], instantiation: Instantiation
) -> None:
    """Move a copy's predicates toward the instantiation's. A surer rule moves the head further."""
    named = symbols.program.first_learned
    shares = [_UNSURE + (_SURE - _UNSURE) * instantiation.confidence] + [_SURE] * len(
        predicates[1:]
    )
    for predicate, relation, share in zip(
        predicates, instantiation.predicates, shares, strict=True
    ):
        if predicate < named:
            continue
        row = symbols.learned[predicate - named]
        if symbols.settings.attention:
            row.zero_()[relation] = math.log(named * share / (1 - share))
        else:
            row.lerp_(vectors[relation], share)


def _by_tokens(graph: Graph) -> Triples:
    """The facts, with a mention given once for each of its tokens, so that wordings overlap."""
    numbers: dict[str, int] = {}
    parts = [graph.triples[~graph.is_phrase[graph.triples[:, 1]]]]
    for phrase in np.flatnonzero(graph.is_phrase).tolist():
        for token in dict.fromkeys(tokens(graph.relations[phrase])):
            parts.append(graph.triples[graph.facts_of(phrase)])
            parts[-1][:, 1] = numbers.setdefault(token, len(graph.relations) + len(numbers))
    return np.concatenate(parts)


def _blended(random: Vectors, triples: Triples) -> Vectors:
    """Unit vectors that are close where entities share traits, or are linked.

    A *trait* is a relation and an entity at its other end, and counts for more the rarer it is.
    """
    directions, sources, targets = both_ways(triples).T
    count, ones = len(random), np.ones(len(sources), np.float32)
    examples, trait = distinct([directions, targets])
    traits = csr_array((ones, (sources, trait)), shape=(count, len(examples)))
    holders = traits.sum(0)[:, None]
    rarity = np.log1p(count / holders) * (holders > 1)
    links = csr_array((ones, (sources, targets)), shape=(count, count)).sign()
    damping = (links.sum(1)[:, None] + 1) ** -0.5
    vectors = own = _unit(random)
    for _ in range(_ROUNDS):
        alike = traits @ (rarity * _unit(traits.T @ vectors))
        linked = damping * vectors + links @ (damping * vectors)
        vectors = _unit(alike) + _LINKS * _unit(linked)
        vectors = _unit(vectors - vectors.mean(0))
    return _unit(vectors + _OWN * own)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
