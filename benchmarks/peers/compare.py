"""mollifier beside its peers, on the same data, threads and metric.

Prints Markdown tables for docs/performance.md and draws accuracy against time. The peers run in
an environment of their own, which is made if it is missing. Times leave out start-up.

small    Time to reach the validation MRR at which PyKEEN's ComplEx ends. Neither side sees the
         validation facts while it trains: mollifier holds out a slice of its training facts.
large    Training and ranking, against one epoch of PyKEEN's ComplEx against all entities.
sort     Learning to sort, against DeepProbLog.
ranking  Our MRR against PyKEEN's realistic rank, on the same scores.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from _measure import Measured, measure, mollifier, print_table

from mollifier._datasets import fetch

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PARTS = ("small", "large", "sort", "ranking")
EPOCHS = 12  # PyKEEN's validation MRR levels off by then on Kinship and UMLS.
LARGE_BATCH = 1024  # Each of its steps updates every entity, so small batches would slow it down.


class Result(NamedTuple):
    seconds: float
    valid: float
    test: float
    peak_mb: float

    @classmethod
    def mean(cls, results: list["Result"]) -> "Result":
        return cls(*map(fmean, zip(*results, strict=True)))

    def cells(self) -> list[str]:
        return [
            f"{self.seconds:.1f}",
            f"{self.valid:.3f}",
            f"{self.test:.3f}",
            f"{self.peak_mb:.0f}",
        ]


class Race(NamedTuple):
    """Our result under each time limit, and PyKEEN's result and its (seconds, MRR) on the way."""

    ours: dict[float | None, Result]
    theirs: Result
    curve: list[tuple[float, float]]


@dataclass(frozen=True)
class Bench:
    python: Path
    model: Path
    threads: int
    seeds: int

    def pykeen(self, data: str, *flags: object) -> Measured:
        return measure(
            [self.python, HERE / "pykeen_complex.py", *splits(data), *flags], self.threads
        )

    def datalog(self, *words: object) -> Measured:
        return mollifier("datalog", *words, "--threads", self.threads, threads=self.threads)

    def train(self, data: str, *flags: object) -> Measured:
        return self.datalog("train", splits(data)[0], "--out", self.model, *flags)

    def evaluate(self, test: Path, known: Path) -> Measured:
        return self.datalog("evaluate", self.model, "--test", test, "--known", known)

    def ours(self, data: str, limit: float | None, seed: int) -> Result:
        _, valid, test = splits(data)
        run = self.train(data, "--seed", seed, *(["--time", limit] if limit else []))
        mrrs = [self.evaluate(*pair).json["mrr"] for pair in [(valid, test), (test, valid)]]
        return Result(run.json["seconds"], *mrrs, run.peak_mb)

    def race(self, data: str, limits: list[float]) -> Race:
        seeds = range(self.seeds)
        runs = [self.pykeen(data, "--epochs", EPOCHS, "--seed", seed) for seed in seeds]
        ends = [Result(*run.json["curve"][-1], run.json["test"], run.peak_mb) for run in runs]
        epochs = zip(*(run.json["curve"] for run in runs), strict=True)
        curve = [tuple(map(fmean, zip(*points, strict=True))) for points in epochs]
        ours = {
            limit: Result.mean([self.ours(data, limit, seed) for seed in seeds])
            for limit in [*limits, None]
        }
        return Race(ours, Result.mean(ends), curve)


def splits(data: str) -> list[Path]:
    return [fetch(f"{data}/{part}.tsv") for part in ("train", "valid", "test")]


def peers_python(folder: Path) -> Path:
    """The Python of the peers' environment, with whatever it lacks installed."""
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    files = ["--requirement", HERE / "requirements.txt", "--constraint", ROOT / "constraints.txt"]
    subprocess.run(
        [python, "-m", "pip", "install", "--quiet", *files], check=True, stdout=sys.stderr
    )
    return python


def show_races(races: dict[str, Race]) -> None:
    rows, verdicts = [], []
    for data, (ours, theirs, curve) in races.items():
        rows.append([data, f"PyKEEN ComplEx, {EPOCHS} epochs", *theirs.cells()])
        for limit, result in ours.items():
            rows.append(
                [data, f"mollifier --time {limit:g}" if limit else "mollifier", *result.cells()]
            )
        level = min(seconds for seconds, mrr in curve if mrr >= theirs.valid)
        reached = [result.seconds for result in ours.values() if result.valid >= theirs.valid]
        verdict = f"after {min(reached):.1f} s" if reached else "in none of these runs"
        verdicts.append(
            f"- {data}: PyKEEN ends at {theirs.valid:.3f} after {theirs.seconds:.1f} s, and first "
            f"gets there after {level:.1f} s. mollifier gets there {verdict}."
        )
    print_table(["data", "system", "seconds", "validation MRR", "test MRR", "peak MB"], rows)
    print("", *verdicts, "", sep="\n")


def show_large(bench: Bench, data: str) -> None:
    _, valid, test = splits(data)
    runs = [bench.train(data, "--valid", valid), bench.evaluate(test, valid)]
    seconds, peak_mb = sum(run.json["seconds"] for run in runs), max(run.peak_mb for run in runs)
    peer = bench.pykeen(data, "--epochs", 1, "--batch", LARGE_BATCH)
    [(epoch, _)] = peer.json["curve"]
    rows = [
        ("mollifier: train and rank", seconds, runs[1].json["mrr"], peak_mb),
        ("PyKEEN ComplEx: one epoch", epoch, peer.json["test"], peer.peak_mb),
    ]
    print_table(
        [data, "seconds", "share of the epoch", "test MRR", "peak MB"],
        [
            [who, f"{s:.1f}", f"{s / epoch:.2f}", f"{mrr:.3f}", round(mb)]
            for who, s, mrr, mb in rows
        ],
    )
    print()


def show_sort(bench: Bench) -> None:
    import sort_deepproblog

    ours, _ = rows = sort_deepproblog.compare(bench.python, bench.seeds)
    print_table(
        ["learning to sort", "seconds", "times ours", "lists sorted", "peak MB"],
        [
            [
                row["system"],
                f"{row['seconds']:.2f}",
                f"{row['seconds'] / ours['seconds']:.0f}",
                f"{row['accuracy']:.0%}",
                round(row["peak_mb"]),
            ]
            for row in rows
        ],
    )
    print()


def ranking_rows(bench: Bench, data: str) -> list[list[str]]:
    """`evaluate` on a model's scores, and its ranking on those scores rounded into many ties."""
    import numpy as np

    from mollifier import datalog
    from mollifier.datalog._graph import Graph
    from mollifier.datalog._ranking import ranks
    from mollifier.datalog._syntax import Variable
    from mollifier.datalog._team import assembled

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
    with assembled(1) as team:
        found = ranks(lambda d, s: tied[d, s], true.numbered(datalog.read(test)), true, team)
    ours = [model.evaluate(test, known=[valid]).mrr, np.mean(1 / found)]
    scores = bench.model.with_suffix(".npy")
    np.save(scores, np.reshape([exact, tied], (2, -1, 2, len(columns), len(columns))))
    theirs = bench.pykeen(data, "--scores", scores).json
    if not np.allclose(ours, theirs, rtol=0, atol=1e-5):
        raise SystemExit(f"{data}: our MRRs are {ours}, but PyKEEN's are {theirs}")
    kinds = ("as they are", "rounded to tenths")
    return [[data, k, f"{a:.6f}", f"{b:.6f}"] for k, a, b in zip(kinds, ours, theirs, strict=True)]


def plot(races: dict[str, Race], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.5 * len(races), 3.4), layout="constrained")
    for axes, (data, race) in zip(
        figure.subplots(1, len(races), squeeze=False)[0], races.items(), strict=True
    ):
        ours = sorted((result.seconds, result.valid) for result in race.ours.values())
        axes.plot(*zip(*ours, strict=True), "o-", color="#17a08a", label="mollifier")
        axes.plot(*zip(*race.curve, strict=True), ".-", color="#d9702b", label="PyKEEN ComplEx")
        axes.axhline(race.theirs.valid, color="#d9702b", linestyle=":", linewidth=1)
        axes.set(title=data, xlabel="training seconds", ylabel="validation MRR", xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=130)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--small", nargs="+", default=["kinship", "umls"], metavar="DATA")
    parser.add_argument("--large", default="wn18rr", metavar="DATA")
    parser.add_argument("--times", nargs="*", type=float, default=[1, 2, 4, 8], metavar="SECONDS")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--plot", type=Path, default=ROOT / "docs" / "peers.png")
    parser.add_argument("--environment", type=Path, default=ROOT / ".venv-peers")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    races = {}
    with tempfile.TemporaryDirectory() as folder:
        python = peers_python(options.environment)
        bench = Bench(python, Path(folder) / "model.mollifier", options.threads, options.seeds)
        if {"small", "large"} & set(options.parts):
            bench.ours("nations", None, seed=0)  # Compiles our kernels, which happens only once.
        if "small" in options.parts:
            races = {data: bench.race(data, options.times) for data in options.small}
            show_races(races)
        if "large" in options.parts:
            show_large(bench, options.large)
        # What follows imports large libraries, whose memory a child process would count as its own.
        if "sort" in options.parts:
            show_sort(bench)
        if "ranking" in options.parts:
            rows = (row for data in options.small for row in ranking_rows(bench, data))
            print_table(["data", "scores", "our MRR", "PyKEEN's realistic MRR"], rows)
    if races:
        plot(races, options.plot)


if __name__ == "__main__":
    main()
