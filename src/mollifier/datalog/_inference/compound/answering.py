"""The best answers to a query with several goals, with proofs that mark the predicted steps."""

from functools import cached_property

import numpy as np

from mollifier.datalog._answers.answer import Answers
from mollifier.datalog._answers.query_answer import QueryAnswer, QueryAnswers, QueryProof
from mollifier.datalog._inference.answering import Answerer, Options
from mollifier.datalog._inference.compound.matches import Matches
from mollifier.datalog._inference.compound.predictions import Predictions
from mollifier.datalog._inference.compound.proving import Prover
from mollifier.datalog._inference.compound.questions import Resolver
from mollifier.datalog._inference.compound.search import Search
from mollifier.datalog._inference.queries import Vocabulary
from mollifier.datalog._language.parser import Question, parse_question
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom, Compound
from mollifier.errors import MollifierError

_ROUGHNESS = 0.25  # A rough probability is seldom under this share of the full one.
_BELOW_ONE = 1 - 1e-9  # The highest score of an answer that is not stored.


class Asker:
    """Answers questions about one graph."""

    def __init__(self, answerer: Answerer, vocabulary: Vocabulary) -> None:
        self._answerer, self._vocabulary = answerer, vocabulary

    @cached_property
    def _resolver(self) -> Resolver:
        return Resolver(self._answerer.score, self._vocabulary, self._answerer.labels)

    def ask(self, question: Question, options: Options) -> Answers:
        """The search orders the answers. Those that are shown then get their full probabilities."""
        search, head, found = self._search(question, options.missing)
        names = [each.name for each in dict.fromkeys(head.variables())]
        usable = ~found.stored if options.new else np.ones(found.size, bool)
        if options.candidates is not None and names:
            usable &= np.isin(found.values[names[0]], options.candidates)
        found = found.at(np.flatnonzero(usable & (found.chances >= options.least * _ROUGHNESS)))
        ties = [found.values[name] for name in reversed(names)]
        best = found.at(np.lexsort((*ties, -found.chances, ~found.stored))[: options.top])
        rows = [{n: search.name(int(best.values[n][i])) for n in names} for i in range(best.size)]
        chances = best.chances.copy()
        if (chances < 1).any():
            search.predictions.refine([Prover(search).entities(head.given(row)) for row in rows])
            again = search.answers(head)
            mine, theirs = best.pairs(again)
            chances[mine] = again.chances[theirs]
        figures = zip(
            rows, _scores(best).tolist(), chances.tolist(), best.stored.tolist(), strict=True
        )
        return QueryAnswers(
            self._answer(search, head, *each, options.proofs)
            for each in figures
            if each[2] >= options.least
        )

    def scores(self, query: str, missing: float) -> dict[str, float]:
        """The score of each entity that the search reaches, for a query with one variable."""
        search, head, found = self._search(parse_question(query), missing)
        if len(found.values) != 1:
            raise MollifierError(f"{head} has {len(found.values)} variables. Ask for one.")
        (entities,) = found.values.values()
        return dict(zip(map(search.name, entities.tolist()), _scores(found).tolist(), strict=True))

    def _search(self, question: Question, missing: float) -> tuple[Search, Atom, Matches]:
        rules = self._resolver.rules(question)
        predictions = Predictions(self._answerer.probabilities, missing, self._vocabulary.cells)
        search = Search(self._answerer.score.graph, rules, predictions)
        return search, rules[-1].head, search.answers(rules[-1].head)

    def _answer(
        self,
        search: Search,
        head: Atom,
        bindings: dict[str, str],
        score: float,
        chance: float,
        stored: bool,
        count: int,
    ) -> QueryAnswer:
        labels, prover, proofs = self._answerer.labels, Prover(search), []
        for own, derivation in prover.derivations(head.given(bindings))[:count] if count else ():
            if not head.predicate:  # A bare body is its own goal.
                premises = derivation.premises
                joined = Compound.of(",", *(premise.goal for premise in premises))
                derivation = (
                    premises[0] if len(premises) == 1 else Derivation(joined, premises=premises)
                )
            share = min(1.0, own / chance) if chance else 1.0
            proofs.append(QueryProof("query", own, share, derivation, labels, prover.predicted))
        values = [*bindings.values()] or [""]
        fact = (values[0], head.predicate, values[-1])
        return QueryAnswer(
            values[0], fact, score, chance, stored, proofs, labels=labels, bindings=bindings
        )


def _scores(found: Matches) -> np.ndarray:
    return np.where(found.stored, 1.0, np.minimum(found.chances, _BELOW_ONE))
