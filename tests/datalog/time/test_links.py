"""Forecasts of dated links."""

import datetime as dt
import math
from collections import Counter
from dataclasses import fields

import numpy as np
import polars as pl
import pytest
import torch
from scipy.sparse import csr_array, random_array

from mollifier import datalog
from mollifier.datalog._time.dates import moment
from mollifier.datalog._time.links import learning, ranking
from mollifier.datalog._time.links.history import Queries
from mollifier.datalog._time.links.walks import strongest, values_at
from mollifier.errors import MollifierError

CUT = dt.date(2024, 1, 20)


def test_it_learns_what_follows_what(links, visits):
    test = visits.filter(pl.col("day") >= dt.date(2024, 2, 5))
    result = links.evaluate(test)
    assert result.triples == len(test)
    assert result.relations["visits"].mrr > 0.85 > 0.4 > result.relations["invites"].mrr
    assert links.summary.quality["mrr"] > links.summary.quality["baseline"] + 0.1
    assert str(links.rules(relation="visits")[0]) == "visits(X, Y) :- invites(Y, X, Earlier)"
    invited = visits.filter(relation="invites", day=dt.date(2024, 2, 4))
    listed = list(links.predict(relation="visits", top=4))
    assert {each.fact[::2] for each in listed} == set(invited.select("object", "subject").rows())
    assert np.mean([each.probability for each in listed]) > 0.6  # Nine in ten come true.


def test_cutting_the_source_at_a_date_changes_no_answer(links, visits):
    cut = links.using(
        graph=visits.filter(pl.col("day") < CUT).sample(fraction=1, shuffle=True, seed=0)
    )
    later = links.using(add=visits)
    queries = ["visits(port_aaa, X)", "writes(X, bank_bbb)", "invites(port_ccc, port_ddd)"]
    whole, *others = (
        [
            [each.to_json() for each in found]
            for found in (*model.ask_many(queries, at=CUT), model.predict(at=CUT))
        ]
        for model in (links, cut, later)
    )
    assert all(whole)
    assert others == [whole, whole]


def test_proofs_are_earlier_facts_and_their_terms_add_up(links, visits):
    stored = set(visits.with_columns(pl.col("day").cast(pl.String)).rows())
    kinds = set()
    for query in ("visits(port_aaa, X)", "writes(X, mill_ccc)", "invites(bank_aaa, X)"):
        for answer in links.ask(query, at=CUT, top=30, proofs=20):
            terms = [*answer.proofs, *answer.other_proofs, *answer.priors, *answer.against]
            total = math.log(answer.score) + answer.normaliser
            assert sum(term.weight for term in terms) == pytest.approx(total, abs=1e-3)
            for proof in answer.proofs:
                kinds.add(proof.kind)
                assert proof.facts
                assert all(fact in stored and fact[3] < str(CUT) for fact in proof.facts)
    assert kinds == {"earlier facts", "walks"}


def test_a_fact_has_one_probability_from_either_end(links):
    [first] = links.ask("visits(X, port_aaa)", top=1)
    [again] = links.ask(f"visits({first.entity}, port_aaa)")
    assert first.probability == pytest.approx(again.probability)


def test_ranks_agree_with_asking_and_filter_only_their_own_date(links, visits):
    test = visits.filter(pl.col("day") == dt.date(2024, 2, 6), pl.col("relation") != "invites")
    known = visits.filter(pl.col("day") < dt.date(2024, 2, 6))
    whole, ranks = links.using(add=known), []
    for subject, relation, object_, day in test.rows():
        for query, end in ((f"{relation}({subject}, X)", 2), (f"{relation}(X, {object_})", 0)):
            listed = [each.fact for each in whole.ask(query, at=day, top=99, proofs=0)]
            others = {row[:3] for row in test.rows()} - {(subject, relation, object_)}
            listed = [fact[end] for fact in listed if fact not in others]
            ranks.append(listed.index((subject, relation, object_)[end]) + 1)
    assert links.evaluate(test, known=[known]).mrr == pytest.approx(np.mean(1 / np.array(ranks)))


def test_counts_and_hops_agree_with_loops(links):
    index, time = links._forecaster._index, moment(CUT)
    history = index.history
    edges = [*zip(history.sources, history.directions, history.targets, history.times, strict=True)]
    edges = [edge for edge in edges if edge[3] < time]
    query = Queries(np.array([0]), np.array([edges[0][1]]), np.array([time]))
    ages = [time - t for s, _, o, t in edges if (s, o) == (0, 1)]
    expected = [sum(0.5 ** (age / life) for age in ages) for life in index.clock.half_lives]
    assert index.tallies["pair"](query, np.array([1]))[0] == pytest.approx(expected, abs=1e-5)

    def hop(source):
        weights, life = Counter(), index.walker.hops["partner"].half_life
        for s, _, o, t in edges:
            weights[o] += (s == source) * 0.5 ** ((time - t) / life)
        return {o: weight / (weights.total() + 1) for o, weight in weights.items()}

    twice = np.zeros(len(history.entities))
    for middle, first in hop(0).items():
        for end, second in hop(middle).items():
            twice[end] += first * second * (middle != 0)
    assert index.walked(query)["partner", "partner"].toarray()[0] == pytest.approx(twice, abs=1e-5)


def test_training_scores_as_answering_does(links):
    index, weights = links._forecaster._index, links._learned.links.weights
    found = ranking.scored(index, weights, index.history.queries.at(slice(-50, None)))
    tensors = {each.name: torch.tensor(getattr(weights, each.name)) for each in fields(weights)}
    assert learning.scores(tensors, found.evidence).numpy() == pytest.approx(found.scores, abs=1e-4)


def test_the_kernels_agree_with_dense_tables():
    table = csr_array(random_array((20, 60), density=0.5, rng=0, dtype=np.float32))
    dense, kept = table.toarray(), strongest(table, 7)
    assert (np.diff(kept.indptr) == 7).all()
    assert (kept.data.reshape(20, 7).min(axis=1) >= 0.97 * np.sort(dense)[:, -7]).all()
    assert (values_at(table, kept) == kept.data).all()


def test_repeats_stay_apart_and_a_source_added_twice_counts_once(links, visits):
    assert len(links.using(add=visits).using(add=visits).facts.events) == len(visits)
    assert len(visits) > len(visits.unique())


def test_years_and_times_of_day(visits):
    days = (pl.col("day") - dt.date(2024, 1, 1)).dt.total_days()
    few = visits.filter(days < 12)
    years = datalog.train(few.with_columns(day=1990 + days), when="day", time=1e-3)
    assert years.ask("visits(port_aaa, X)", at=1995)[0].date == "1995-01-01"
    hours = years.using(graph=few.with_columns(day=pl.format("2024-03-01T{}:30+02:00", days + 10)))
    proofs = (p for a in hours.predict(at="2024-03-01 11:30Z", proofs=9) for p in a.proofs)
    assert max(fact[3] for proof in proofs for fact in proof.facts) == "2024-03-01 10:30:00"


@pytest.mark.parametrize(
    ("query", "at", "message"),
    [
        ("visits(port_aaa, X)", "2024-01-01", "the first fact is of 2024-01-01"),
        ("visits(port_aaa, X)", "soon", "'soon' cannot be read as a date"),
        ("visits(port_aaa, X)", "01/02/2024", "the day or the month could come first"),
        ("visits(port_aa, X)", None, "unknown entity 'port_aa'. Did you mean 'port_aaa'"),
        ("visit(port_aaa, X)", None, "unknown relation 'visit'"),
        ("visits(mill_hhh, X)", "2024-01-02", "nothing is known of 'mill_hhh' before 2024-01-02"),
        ("visits(X, Y)", None, "found two variables"),
    ],
)
def test_bad_questions_get_a_clear_message(links, query, at, message):
    with pytest.raises(MollifierError, match=message):
        links.ask(query, at=at)


def test_too_few_dates_are_refused(visits):
    with pytest.raises(MollifierError, match="fewer than 3 dates"):
        datalog.train(visits.filter(pl.col("day") < dt.date(2024, 1, 3)), when="day")
