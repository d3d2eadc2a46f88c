"""What an experiment is given, and what it gives back."""

from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    """One of our figures, a mean over `seeds` runs, beside the thesis's where it gives one."""

    task: str
    metric: str
    thesis: float | None
    ours: float
    seeds: int


class Plan(NamedTuple):
    """How the user wants an experiment run."""

    seed_count: int | None = None
    first_seed: int = 0
    only: str | None = None
    plots: Path | None = None
    threads: int | None = None
    device: str = "cpu"

    def seeds(self, usual: int) -> range:
        """The seeds to run: the experiment's `usual` number, unless the user chose another."""
        return range(self.first_seed, self.first_seed + (self.seed_count or usual))

    def wants(self, task: str) -> bool:
        return self.only is None or self.only.casefold() in task.casefold()
