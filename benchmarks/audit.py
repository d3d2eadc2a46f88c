"""How well the audit finds and mends wrong cells, with no labels. A cell is flagged under 0.5.

    # hospital and flights, against their clean copies
    python benchmarks/audit.py dirty
    python benchmarks/audit.py planted --seeds 5     # taxis, with 60 slips for each seed
    python benchmarks/audit.py clean                 # alarms on tables with nothing planted
    python benchmarks/audit.py generated --rows 1000000

The data is found through MOLLIFIER_DATA. Cells need no trained graph, so these judge the tables as
they are read.
"""

import argparse
import logging
import resource
import time
from pathlib import Path

import numpy as np
import polars as pl

from mollifier import datalog
from mollifier._runtime.datasets import example, fetch
from mollifier.datalog._cells.columns import Cells
from mollifier.datalog._cells.slips import Audit

CLEAN = {
    **{name: f"tables/{name}/table.csv" for name in ("taxis", "titanic", "mpg", "debian")},
    "chinook": "chinook/chinook.sqlite",
}


def clean_source(name):
    return example("datalog/flats.csv") if name == "flats" else fetch(CLEAN[name])


def flagged(facts):
    """The doubts under 0.5, and the CPU seconds that they took."""
    start = time.process_time()
    audit = Audit(Cells(facts))
    count = sum(audit.count(name, 0.5) for name in audit.relations)
    doubts = [audit.doubt(cell, 1) for cell in audit.worst(audit.relations, count)]
    return doubts, time.process_time() - start


def scores(doubts, dirty, clean, show):
    """F1 of finding and of mending, over the cells that are not empty."""
    wrong = {
        (name, row + 1): clean[name][row]
        for name in dirty.columns
        for row in (dirty[name] != clean[name]).arg_true()
    }
    found = mended = offered = 0
    for doubt in doubts:
        truth = wrong.get((doubt.place.column, doubt.place.row))
        is_mended = any(same(repair.text, truth) for repair in doubt.instead[:1])
        found, mended = found + (truth is not None), mended + is_mended
        offered += bool(doubt.instead)
        if show and not is_mended:
            print("false alarm" if truth is None else f"not mended to {truth}", doubt)
    missed = wrong.keys() - {(doubt.place.column, doubt.place.row) for doubt in doubts}
    for name, row in sorted(missed) if show else ():
        print(f"missed {name}, row {row}: {dirty[name][row - 1]} for {wrong[name, row]}")
    return 2 * found / (len(doubts) + len(wrong)), 2 * mended / (offered + len(wrong))


def same(text, truth):
    try:
        return float(text) == float(truth)
    except (ValueError, TypeError):
        return text == truth


def planted(clean, count, seed):
    """Slips of unit, sign, spelling and swapped cells in turn, each in a row of its own."""
    rng, cells = np.random.default_rng(seed), clean.to_dict(as_series=False)
    is_number = {c.name: c.cast(pl.Float64, strict=False).count() == c.count() for c in clean}
    amounts = [c.name for c in clean if is_number[c.name] and c.n_unique() > 30]
    words = [c.name for c in clean if not is_number[c.name] and c.n_unique() < len(c) / 5]
    rows, done = iter(rng.permutation(len(clean)).tolist()), 0
    while done < count:
        kind, row = done % 4, next(rows)
        first, second = rng.choice(words if kind == 2 else amounts, 2, replace=False)
        old, other = cells[first][row], cells[second][row]
        if old is None or (kind < 2 and not float(old)) or (kind == 3 and other in (None, old)):
            continue
        if kind == 0:
            cells[first][row] = f"{float(old) * rng.choice([10, 100, 1000, 0.1, 0.01]):.10g}"
        elif kind == 1:
            cells[first][row] = f"{-float(old):.10g}"
        elif kind == 2:
            cells[first][row] = mistyped(old, rng)
        else:
            cells[first][row], cells[second][row] = other, old
        done += 1
    return pl.DataFrame(cells, clean.schema)


def mistyped(text, rng):
    place, letter = rng.integers(len(text) - 1), rng.choice(list("abcdefghijklmnopqrstuvwxyz"))
    start, one, two, end = text[:place], text[place], text[place + 1], text[place + 2 :]
    return start + rng.choice([two, two + one, letter + two, one + letter + two]) + end


def orders(rows):
    """A clean table of orders, as text."""
    rng = np.random.default_rng(0)
    product, town = rng.integers(200, size=rows), rng.integers(500, size=rows)
    price, count = np.round(rng.lognormal(3, 1, 200), 2)[product], rng.integers(1, 40, rows)
    placed = np.datetime64("2020-01-01") + rng.integers(1500, size=rows)
    names = np.array(["".join(rng.choice(list("abdeiklmnorstu"), 9)) for _ in range(730)])
    columns = {
        "product": names[product],
        "town": names[200 + town],
        "region": names[700 + town % 30],
        "price": price,
        "count": count,
        "total": np.round(price * count, 2),
        "placed": placed,
        "shipped": placed + rng.geometric(0.3, rows),
    }
    return pl.DataFrame(columns).cast(pl.String)


def read(frame):
    return datalog.read([], nodes=frame)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mode", choices=["dirty", "planted", "clean", "generated"])
    parser.add_argument("names", nargs="*", help="the tables, if not the usual ones")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--show", action="store_true", help="print each mistake or alarm")
    options = parser.parse_args()
    logging.disable(logging.WARNING)

    def report(name, dirty, clean):
        doubts, seconds = flagged(read(dirty))
        finding, mending = scores(doubts, dirty, clean, options.show)
        figures = f"finding {finding:.3f}, mending {mending:.3f}, {len(doubts):,} flagged"
        print(f"{name}: {figures}, {seconds:.1f} CPU seconds")
        return finding, mending

    if options.mode == "dirty":
        for name in options.names or ["hospital", "flights"]:
            paths = (fetch(f"dirty/{name}/{each}.csv") for each in ("dirty", "clean"))
            dirty, clean = (pl.read_csv(path, infer_schema=False) for path in paths)
            report(name, dirty, clean.rename(dict(zip(clean.columns, dirty.columns, strict=True))))
    elif options.mode == "planted":
        for name in options.names or ["taxis"]:
            clean = pl.read_csv(clean_source(name), infer_schema=False)
            seeds = range(options.first_seed, options.first_seed + options.seeds)
            found = [report(f"{name}, seed {s}", planted(clean, 60, s), clean) for s in seeds]
            print("mean: finding {:.3f}, mending {:.3f}".format(*np.mean(found, axis=0)))
    elif options.mode == "clean":
        for name in options.names or [*CLEAN, "flats"]:
            facts = datalog.read(name if Path(name).exists() else clean_source(name))
            doubts, seconds = flagged(facts)
            cells = sum(each.cells.count() for table in facts.tables for each in table.columns)
            print(*doubts if options.show else (), sep="\n", end="\n" * options.show)
            print(f"{name}: {len(doubts)} of {cells:,} cells flagged, {seconds:.1f} CPU seconds")
    else:
        for rows in (options.rows // 10, options.rows):
            clean = orders(rows)
            report(f"{rows:,} rows", planted(clean, rows // 1000, 0), clean)
            print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    main()
