"""The default prover's test figures: over seeds, and with each kind of evidence left out.

    MOLLIFIER_DATA=... python benchmarks/accuracy.py [NAME ...]

Leaving a kind out keeps the others as they were learned, and weighs them again on validation facts.
"""

import argparse
from collections import defaultdict

import numpy as np
from _measure import print_table, splits
from mollifier.datalog._scoring.samples import draw

from mollifier import datalog
from mollifier._runtime.datasets import fetch
from mollifier._runtime.workers import worker_pool
from mollifier.datalog._graph.batches import map_batches
from mollifier.datalog._graph.index import both_ways
from mollifier.datalog._graph.ranking import mean_rank
from mollifier.datalog._language.syntax import Atom, Variable
from mollifier.datalog._scoring.score import EvidenceWeights
from mollifier.datalog._training import weights as _weights
from mollifier.datalog._training.split import unleaked
from mollifier.reproduce._countries import average_precision

COUNTRIES = ["countries_S1", "countries_S2", "countries_S3"]
GRAPHS = ["nations", "kinship", "umls", *COUNTRIES, "wn18rr", "wn18", "fb122", "fb15k-237"]
KINDS = ["priors", "rules", "similar", "soft"]
JOINED = "whether another fact joins the pair"
FITTED = "priors as fitted beside the mined rules"
QUERIES_TO_EXPLAIN = 300


def kept_features(recipe):
    """For each thing that can be left out, the features that stay."""
    named = [(kind.name, name) for kind in recipe.evidence for name in kind.default_weights]
    kinds, names = np.array(named).T
    kept = {kind.name: kinds != kind.name for kind in recipe.evidence}
    kept["rules"] &= names != FITTED
    return {"all": names != "", **kept, "joined": names != JOINED}


def reweighed(score, valid, workers):
    """The weights for each thing left out."""
    recipe, graph = score.recipe, score.graph
    samples = draw(score, both_ways(valid), graph.holding(valid), workers)
    usual, tables = EvidenceWeights.usual(recipe.evidence).weights[0], {}
    for name, kept in kept_features(recipe).items():
        own, tables[name] = samples.of_features(kept), np.zeros_like(recipe.weights)
        overall = _weights.for_graph(own, usual[kept], recipe.weights[-1, kept])
        tables[name][:, kept] = _weights.for_directions(
            own, overall, 2 * len(graph.relations), workers
        )
    return tables | {"all": recipe.weights}


def rank_every_way(model, valid_facts, test_facts, workers):
    """Test MRR as `evaluate` gives it, under several sets of weights in one pass."""
    score, graph = model._score, model._score.graph
    valid, test = (unleaked(graph, facts, "held-out") for facts in (valid_facts, test_facts))
    tables = reweighed(score, valid, workers)
    scores = [
        score.following(EvidenceWeights(score.recipe.evidence, table)) for table in tables.values()
    ]
    true, edges = graph.holding(np.concatenate([graph.triples, valid, test])), both_ways(test)

    def reciprocal_ranks(batch):
        features = score.features(batch.direction, batch.sources)
        asked = [
            (row, t, true.targets(d, s))
            for row, (d, s, t) in zip(batch.rows, edges[batch.edges], strict=True)
        ]
        sums = (each.sums(batch.direction, batch.sources, features) for each in scores)
        return [sum(1 / mean_rank(table[row], *rest) for row, *rest in asked) for table in sums]

    totals = np.sum(
        map_batches("Ranking", reciprocal_ranks, edges, len(graph.entities), workers), 0
    )
    leaked = np.count_nonzero(graph.contains(graph.numbered(test_facts)))
    unseen = len(test_facts) - len(test) - leaked
    totals += 2 * leaked + 2 * unseen * 2 / (len(graph.entities) + 1)
    return dict(zip(tables, totals / (2 * len(test_facts)), strict=True))


def mean_explained(model, queries):
    rng = np.random.default_rng(0)
    chosen = sorted(
        rng.permutation(len(queries))[:QUERIES_TO_EXPLAIN], key=lambda n: queries[n].predicate
    )
    return np.mean([model.ask(queries[n], top=1, proofs=0, new=True)[0].explained for n in chosen])


def run_graph(name, seed, threads, ablate):
    train, valid, test = map(datalog.read, splits(name))
    model = datalog.train(train, valid=valid, seed=seed, threads=threads)
    if not ablate:
        return {"all": model.evaluate(test, known=[valid], threads=threads).mrr}
    with worker_pool(threads) as workers:
        figures = rank_every_way(model, valid, test, workers)
    graph = model._score.graph
    edges = both_ways(unleaked(graph, test, "test")).tolist()
    queries = [graph.atom(direction, source, Variable("X")) for direction, source, _ in edges]
    return figures | {"explained": mean_explained(model, queries)}


def run_countries(name, seed, threads, ablate):
    def train(without=""):
        facts = fetch(f"countries/{name}.nl")
        return datalog.train(facts, seed=seed, threads=threads, settings={"without": without})

    model = train()
    figures = {"all": average_precision(model, "test")}
    if ablate:
        figures |= {kind: average_precision(train(kind), "test") for kind in KINDS[:3]}
        countries = fetch("countries/test.txt").read_text(encoding="utf-8").split()
        queries = [Atom("locatedIn", (country, Variable("X"))) for country in countries]
        figures["explained"] = mean_explained(model, queries)
    return figures


def row(name, options):
    figures, run = defaultdict(list), run_countries if name in COUNTRIES else run_graph
    for seed in options.seeds:
        for column, value in run(name, seed, options.threads, seed < options.ablations).items():
            figures[column].append(value)
    means = {column: f"{np.mean(values):.4f}" for column, values in figures.items()}
    others = [means.get(column, "") for column in [*KINDS, "joined", "explained"]]
    return [name, f"{means['all']} ± {np.std(figures['all']):.4f}", *others]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=GRAPHS, metavar="NAME")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument(
        "--ablations", type=int, default=3, help="leave kinds out in seeds below this"
    )
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    header = ["data", "all", *(f"no {kind}" for kind in KINDS), "no joined-pair prior", "explained"]
    print_table(header, (row(name, options) for name in options.names))


if __name__ == "__main__":
    main()
