"""Our MRR against PyKEEN's realistic one, on the same scores."""

from collections.abc import Iterator

from _bench import Bench
from _measure import splits, table_lines


def report(bench: Bench, names: list[str]) -> Iterator[str]:
    rows = (row for data in names for row in _rows(bench, data))
    return table_lines(["data", "scores", "our MRR", "PyKEEN's realistic MRR"], rows)


def _rows(bench: Bench, data: str) -> list[list[str]]:
    """`evaluate` on a model's scores, and its ranking on those scores rounded into many ties."""
    import numpy as np

    from mollifier import datalog
    from mollifier._runtime.workers import ALONE
    from mollifier.datalog._graph.index import Graph
    from mollifier.datalog._graph.query_scores import QueryScores
    from mollifier.datalog._graph.ranking import ranks
    from mollifier.datalog._language.syntax import Variable

    _, valid, test = splits(data)
    bench.train(data, "--time", 2)
    model, true = datalog.load(bench.model), Graph(datalog.read(*splits(data)))
    columns = [list(model.entities).index(name) for name in true.entities]
    queries = (
        str(true.atom(direction, source, Variable("X")))
        for direction in range(2 * len(true.relations))
        for source in range(len(true.entities))
    )
    exact = model.scores(queries)[:, columns].reshape(-1, len(columns), len(columns))
    tied = exact.round(1)
    facts = true.numbered(datalog.read(test))
    found = ranks(
        lambda d, s: QueryScores.of_table(d, s, tied[d, s]), len(columns), facts, true, ALONE
    )
    ours = [model.evaluate(test, known=[valid]).mrr, np.mean(1 / found)]
    scores = bench.model.with_suffix(".npy")
    np.save(scores, np.reshape([exact, tied], (2, -1, 2, len(columns), len(columns))))
    theirs = bench.pykeen(data, "--scores", scores).json
    if not np.allclose(ours, theirs, rtol=0, atol=1e-5):
        raise SystemExit(f"{data}: our MRRs are {ours}, but PyKEEN's are {theirs}")
    kinds = ("as they are", "rounded to tenths")
    return [[data, k, f"{a:.6f}", f"{b:.6f}"] for k, a, b in zip(kinds, ours, theirs, strict=True)]
