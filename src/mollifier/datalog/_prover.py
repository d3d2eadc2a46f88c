"""The soft prover as a PyTorch module, for a user's own training loop."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int32
from torch import Tensor, nn

from mollifier._runtime.files import PathLike
from mollifier.datalog._evidence.protocol import Evidence
from mollifier.datalog._evidence.soft.building import build
from mollifier.datalog._evidence.soft.engine import Engine, index_of
from mollifier.datalog._evidence.soft.evidence import SoftEvidence
from mollifier.datalog._evidence.soft.losses import FactLookup, loss
from mollifier.datalog._evidence.soft.neighbours import Neighbours
from mollifier.datalog._evidence.soft.program import Program
from mollifier.datalog._evidence.soft.scorer import SoftScorer
from mollifier.datalog._evidence.soft.symbols import Symbols
from mollifier.datalog._graph.directions import forward_of
from mollifier.datalog._graph.index import Graph, both_ways
from mollifier.datalog._graph.names import Names
from mollifier.datalog._language.parser import parse_query
from mollifier.datalog._reading import Source
from mollifier.datalog._settings.prover import Settings
from mollifier.datalog._training.given import read_given
from mollifier.errors import MollifierError

Triple = tuple[str, str, str]
Query = str | tuple[str | None, str, str | None]


class Prover(nn.Module):
    """Proves queries from `facts` by soft unification, with gradients.

    The arguments are those of `train`. A `reader` is a module that maps a list of phrases to a
    tensor with a row for each; it becomes part of this one.
    """

    def __init__(
        self,
        facts: Source,
        *,
        rules: PathLike | None = None,
        templates: PathLike | None = None,
        mentions: Source | None = None,
        preset: str = "default",
        settings: Mapping[str, Any] | None = None,
        reader: nn.Module | None = None,
        seed: int = 0,
    ) -> None:
        graph, known, learned = read_given(facts, rules, templates, mentions)
        soft = Settings.of(preset, settings or {}).soft
        self._adopt(build(graph, known, learned, soft, reader, operator.index(seed)), graph)

    @classmethod
    def _of(cls, symbols: Symbols, graph: Graph) -> "Prover":
        prover = cls.__new__(cls)
        prover._adopt(symbols, graph)
        return prover

    def _adopt(self, symbols: Symbols, graph: Graph) -> None:
        super().__init__()
        self.symbols = symbols
        self._program, self._stored = symbols.program.over(graph), FactLookup(graph)
        self._entities = Names("entity", graph.entity_numbers, {})
        self._relations = Names("relation", graph.relation_numbers, {})
        self._index: Neighbours | None = None
        self._indexed, self._calls = torch.empty(0), 0
        self.train()

    @property
    def entities(self) -> Sequence[str]:
        """The names of the columns of the scores."""
        return self._program.graph.entities

    def forward(
        self, queries: Iterable[Query], *, hide: Iterable[Triple] = ()
    ) -> Float[Tensor, "queries ..."]:
        """Score every entity as each query's answer or, if all are ground, each query itself.

        A query is text such as `"locatedIn(ghana, X)"`, or a triple with `None` for the unknown.
        Its relation may be a phrase that no mention holds. A score is the best proof's, from 0 to
        1, or a logit where proofs are summed. No proof uses the facts in `hide`.
        """
        triples = [_as_triple(query) for query in _listed(queries)]
        program = self._with_phrases(relation for _, relation, _ in triples)
        relations = Names("relation", program.graph.relation_numbers, {})
        rows = [self._row(s, relations.number(r), o) for s, r, o in triples]
        if len({len(row) for row in rows}) > 1:
            raise MollifierError("some queries are ground and some are not. Ask them apart.")
        table = np.array(rows, np.int32) if rows else np.empty((0, 2), np.int32)
        engine = self._engine(program, self._numbered(hide))
        scores = engine.ground(table) if table.shape[1] == 3 else engine.candidates(table)
        return self.symbols.logits(scores) if engine.settings.sums else scores

    def loss(self, facts: Iterable[Triple]) -> Float[Tensor, ""]:
        """The preset's own loss on a batch of true facts, none of which any proof may use."""
        triples = self._numbered(facts)
        if not len(triples):
            raise MollifierError("a loss needs at least one fact.")
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        return loss(self._engine(self._program, triples), triples, self._stored, rng)

    def rules(self) -> dict[str, float]:
        """The rules that proofs now use, each with the mean score of those proofs."""
        scorer = SoftScorer(self.symbols, self._program, None)
        return {str(rule): weight for rule, weight in scorer.rules()}

    def _engine(self, program: Program, hide: Int32[np.ndarray, "facts 3"]) -> Engine:
        """While training, neighbours are found every few calls. Otherwise they are never stale."""
        entities, self._calls = self.symbols.entities, self._calls + 1
        is_due = not self.training or self._calls % self.symbols.settings.refresh == 0
        if self._index is not None and is_due and not entities.cpu().equal(self._indexed):
            self._index = None
        if self._index is None and not self.symbols.is_dense:
            self._index, self._indexed = index_of(self.symbols), entities.detach().cpu().clone()
        hidden = self._stored.fact(*both_ways(hide).T)
        return Engine(self.symbols, program, self._index, hidden[hidden >= 0])

    def _with_phrases(self, relations: Iterable[str]) -> Program:
        new = sorted({name for name in relations if " " in name and name not in self._relations})
        if not new or self.symbols.reader is None:
            return self._program
        return self._program.over(self._program.graph.naming((), new, phrases=new))

    def _row(self, subject: str | None, relation: int, object_: str | None) -> tuple[int, ...]:
        ends = [self._entities.number(name) for name in (subject, object_) if name is not None]
        if not ends:
            raise MollifierError("a query must name its subject or its object.")
        return forward_of(relation) + (subject is None), *ends

    def _numbered(self, triples: Iterable[Triple]) -> Int32[np.ndarray, "facts 3"]:
        entity, relation = self._entities.number, self._relations.number
        rows = [(entity(s), relation(r), entity(o)) for s, r, o in map(_checked, _listed(triples))]
        return np.array(rows, np.int32).reshape(-1, 3)


def _listed(items: Iterable[Any]) -> list[Any]:
    if isinstance(items, str):
        raise MollifierError(f"expected a list, but found the text {items!r}. Put it in a list.")
    return list(items)


def _checked(triple: Any) -> Any:
    if isinstance(triple, str) or len(triple) != 3:
        raise MollifierError(f"expected (subject, relation, object), but found {triple!r}.")
    return triple


def _as_triple(query: Query) -> tuple[str | None, str, str | None]:
    if not isinstance(query, str):
        return _checked(query)
    atom = parse_query(query)
    ends = [term if isinstance(term, str) else None for term in atom.arguments]
    if len(ends) not in (1, 2):
        raise MollifierError(f"{query} has {len(ends)} arguments. A query has one or two.")
    return ends[0], atom.predicate, ends[-1]


def prover_of(evidence: Iterable[Evidence], graph: Graph) -> Prover:
    """A copy of a model's soft prover, to train further over `graph`."""
    for kind in evidence:
        if isinstance(kind, SoftEvidence):
            return Prover._of(kind.symbols.copy(), graph)
    raise MollifierError("this model has no soft prover. Train it with templates, or as gntp.")
