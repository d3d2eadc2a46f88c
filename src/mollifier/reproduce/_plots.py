"""Drawing an experiment's figure, if the user asked for one."""

from collections.abc import Mapping

from mollifier._runtime.files import replacing
from mollifier._runtime.lazy import require
from mollifier.reproduce._rows import Plan


def plot(
    plan: Plan, name: str, lines: Mapping[str, Mapping[int, float]], *, x: str, y: str, log_x: bool
) -> None:
    if plan.plots is None or not lines:
        return
    figure = require("matplotlib.figure", "plot").Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for label, points in lines.items():
        axes.plot(list(points), list(points.values()), marker="o", label=label)
    if log_x:
        axes.set_xscale("log", base=2)
    axes.set(xlabel=x, ylabel=y)
    axes.legend()
    with replacing(plan.plots / f"{name}.png") as temporary:
        figure.savefig(temporary, dpi=120)
