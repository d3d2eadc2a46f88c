"""Training and ranking a large graph, against one epoch of PyKEEN's ComplEx on all entities."""

from collections.abc import Iterator

from _bench import Bench
from _measure import splits, table_lines

LARGE_BATCH = 1024  # Each of its steps updates every entity, so small batches would slow it down.


def report(bench: Bench, data: str) -> Iterator[str]:
    _, valid, test = splits(data)
    runs = [bench.train(data, "--valid", valid), bench.evaluate(test, valid)]
    seconds, peak_mb = sum(run.json["seconds"] for run in runs), max(run.peak_mb for run in runs)
    peer = bench.pykeen(data, "--epochs", 1, "--batch", LARGE_BATCH)
    [(epoch, _)] = peer.json["curve"]
    rows = [
        ("mollifier: train and rank", seconds, runs[1].json["mrr"], peak_mb),
        ("PyKEEN ComplEx: one epoch", epoch, peer.json["test"], peer.peak_mb),
    ]
    return table_lines(
        [data, "seconds", "share of the epoch", "test MRR", "peak MB"],
        ([who, round(s), f"{s / epoch:.2f}", f"{mrr:.3f}", round(mb)] for who, s, mrr, mb in rows),
    )
