"""Turning a score's terms into answers."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from mollifier.datalog._answers.answer import Answer, Answers, Factor, Proof
from mollifier.datalog._evidence.protocol import Evidence, Part
from mollifier.datalog._inference.queries import Query
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._scoring.calibration import Calibration
from mollifier.datalog._scoring.odds import Odds
from mollifier.datalog._scoring.query_scores import QueryScores, contests
from mollifier.datalog._scoring.score import Score


@dataclass(frozen=True)
class Answerer:
    score: Score
    calibration: Calibration
    labels: Mapping[str, str]

    @cached_property
    def odds(self) -> Odds:
        return Odds(self.score, self.calibration)

    def ask(self, query: Query, top: int, proofs: int, new: bool) -> Answers:
        direction, source, _ = query
        stored = [] if new else self.score.graph.targets(direction, source)[:top].tolist()
        answers = Answers(self._stored(direction, source, target, proofs) for target in stored)
        if len(answers) < top:
            [contest] = contests(self.score, direction, [source])
            best = contest.best(top - len(answers))
            chances = self.calibration.of_answers(direction, contest.logits, best)
            answers += self._answers(contest, best, chances, proofs)
        return answers

    def check(self, direction: int, source: int, target: int, proofs: int, new: bool) -> Answer:
        """Judge one fact. With `new`, a stored fact is judged by the rest of the graph."""
        graph = self.score.graph
        if target not in graph.targets(direction, source):
            [contest] = contests(self.score, direction, [source])
            chances = expit(self.odds.of(contest)[[target]].astype(float))
            return self._answers(contest, np.array([target]), chances, proofs)[0]
        if not new:
            return self._stored(direction, source, target, proofs)
        others = (graph.triples != (source, direction // 2, target)).any(axis=1)
        rest = Score(self.score.recipe, graph.holding(graph.triples[others]), self.score.present)
        judged = replace(self, score=rest).check(direction, source, target, proofs, new)
        return replace(judged, stored=True)

    def _answers(
        self, contest: QueryScores, candidates: np.ndarray, chances: np.ndarray, proofs: int
    ) -> list[Answer]:
        direction, source, chosen = contest.direction, contest.source, candidates.tolist()
        terms = self.score.parts(direction, source, chosen, proofs)
        scores = contest.scores(candidates).tolist()
        return [
            replace(
                self._itemised(direction, source, candidate, parts, proofs),
                score=score,
                probability=chance,
                stored=False,
                normaliser=contest.normaliser,
            )
            for candidate, score, chance, parts in zip(
                chosen, scores, chances.tolist(), terms, strict=True
            )
        ]

    def _stored(self, direction: int, source: int, target: int, proofs: int) -> Answer:
        """A stored fact is certain, and is its own whole proof."""
        fact = self.score.graph.atom(direction, source, target)
        proof = Proof("stored", 1.0, 1.0, Derivation(fact, fact), self.labels)
        return replace(
            self._plain(direction, source, target),
            proofs=[proof] if proofs else [],
            other_proofs=[] if proofs else [Factor("stored", 1.0, 1.0)],
            normaliser=1.0 if self.score.recipe.softmax else None,
        )

    def _plain(self, direction: int, source: int, target: int) -> Answer:
        graph = self.score.graph
        subject, object_ = (target, source) if direction % 2 else (source, target)
        fact = (graph.entities[subject], graph.relations[direction // 2], graph.entities[object_])
        return Answer(graph.entities[target], fact, 1.0, 1.0, True, [], labels=self.labels)

    def _itemised(
        self,
        direction: int,
        source: int,
        target: int,
        terms: list[tuple[Evidence, Part]],
        limit: int,
    ) -> Answer:
        in_favour = sum(part.weight for _, part in terms if part.weight > 0)
        proofs: list[Proof] = []
        others, priors, against = (defaultdict[str, float](float) for _ in range(3))
        for kind, (weight, name, derivation, is_proof) in _merged(terms):
            if weight < 0:
                against[name] += weight
            elif derivation is not None and len(proofs) < limit:
                proofs.append(Proof(kind.name, weight, weight / in_favour, derivation, self.labels))
            else:
                (others if is_proof else priors)[name] += weight

        def factors(weights: dict[str, float]) -> list[Factor]:
            ordered = sorted(weights.items(), key=lambda item: -abs(item[1]))
            return [Factor(name, w, w / in_favour if w > 0 else 0.0) for name, w in ordered]

        return replace(
            self._plain(direction, source, target),
            proofs=proofs,
            other_proofs=factors(others),
            priors=factors(priors),
            against=factors(against),
        )


def _merged(terms: list[tuple[Evidence, Part]]) -> list[tuple[Evidence, Part]]:
    """The weightiest first. A proof that several kinds found is one term."""
    merged: dict[object, tuple[Evidence, Part]] = {}
    for place, (kind, part) in enumerate(sorted(terms, key=lambda term: -term[1].weight)):
        nodes = part.derivation.walk() if part.derivation and part.weight > 0 else ()
        key = tuple((node.goal, node.fact, node.matches) for node in nodes) or place
        if key in merged:
            kind, earlier = merged[key]
            part = earlier._replace(weight=earlier.weight + part.weight)
        merged[key] = (kind, part)
    return sorted(merged.values(), key=lambda term: -term[1].weight)
