"""Time to reach the validation MRR at which PyKEEN's ComplEx ends, on small graphs.

Neither side sees the validation facts while it trains: mollifier holds out some training facts.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from _bench import Bench
from _measure import splits, table_lines

EPOCHS = 12  # PyKEEN's validation MRR levels off by then on Kinship and UMLS.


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


def race(bench: Bench, data: str, limits: list[float]) -> Race:
    seeds = range(bench.seeds)
    runs = [bench.pykeen(data, "--epochs", EPOCHS, "--seed", seed) for seed in seeds]
    ends = [Result(*run.json["curve"][-1], run.json["test"], run.peak_mb) for run in runs]
    epochs = zip(*(run.json["curve"] for run in runs), strict=True)
    curve = [tuple(map(fmean, zip(*points, strict=True))) for points in epochs]
    ours = {
        limit: Result.mean([_ours(bench, data, limit, seed) for seed in seeds])
        for limit in [*limits, None]
    }
    return Race(ours, Result.mean(ends), curve)


def _ours(bench: Bench, data: str, limit: float | None, seed: int) -> Result:
    _, valid, test = splits(data)
    run = bench.train(data, "--seed", seed, *(["--time", limit] if limit else []))
    mrrs = [bench.evaluate(*pair).json["mrr"] for pair in [(valid, test), (test, valid)]]
    return Result(run.json["seconds"], *mrrs, run.peak_mb)


def report(races: dict[str, Race]) -> Iterator[str]:
    header = ["data", "system", "seconds", "validation MRR", "test MRR", "peak MB"]
    yield from table_lines(header, (row for data in races for row in _rows(data, races[data])))
    yield ""
    yield from map(_verdict, races, races.values())


def _rows(data: str, race: Race) -> Iterator[list[str]]:
    yield [data, f"PyKEEN ComplEx, {EPOCHS} epochs", *race.theirs.cells()]
    for limit, result in race.ours.items():
        yield [data, f"mollifier `--time {limit:g}`" if limit else "mollifier", *result.cells()]


def _verdict(data: str, race: Race) -> str:
    goal = race.theirs.valid
    theirs = min(seconds for seconds, mrr in race.curve if mrr >= goal)
    ours = min((each.seconds for each in race.ours.values() if each.valid >= goal), default=None)
    ending = f"after {ours:.1f} s, in {ours / theirs:.2f} of the time" if ours else "in no run"
    return f"- {data}: PyKEEN reaches its final {goal:.3f} after {theirs:.1f} s, and we {ending}."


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
