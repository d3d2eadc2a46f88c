"""The experiments of the thesis. Each is a module with `run(plan) -> Iterable[Row]`."""

import importlib
from pathlib import Path

from mollifier._runtime.files import PathLike, check_writable
from mollifier._runtime.lazy import require
from mollifier.errors import MollifierError
from mollifier.reproduce._rows import Plan, Row

__all__ = ["EXPERIMENTS", "Row", "run"]

EXPERIMENTS = (
    *("sort", "add", "algebra", "optimisations"),
    *("countries", "small", "large", "mentions", "scaling"),
)


def run(
    name: str,
    *,
    seeds: int | None = None,
    only: str | None = None,
    plots: PathLike | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
) -> list[Row]:
    """Run the experiment `name` with `seeds` seeds, counting up from `seed`.

    `only` picks the tasks whose name holds that text. `plots` is an existing folder for figures.
    """
    if name not in EXPERIMENTS:
        raise MollifierError(f"unknown experiment {name!r}. Try one of: {', '.join(EXPERIMENTS)}.")
    folder = None if plots is None else Path(plots)
    if folder is not None:
        require("matplotlib", "plot")
        check_writable(folder / f"{name}.png")
    experiment = importlib.import_module(f"{__name__}.{name}")
    rows = list(experiment.run(Plan(seeds, seed, only, folder, threads, device)))
    if not rows:
        raise MollifierError(f"no task of {name} has {only!r} in its name. Leave --only out.")
    return rows
