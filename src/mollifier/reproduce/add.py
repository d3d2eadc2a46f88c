"""Addition (§3.5.2): Table 3.3 and Figure 3.9."""

from collections.abc import Iterator

from mollifier import forth
from mollifier._runtime.datasets import fetch
from mollifier._runtime.progress import log
from mollifier.reproduce._forth import SEQ2SEQ, Study, addition
from mollifier.reproduce._rows import Plan, Row

_TABLE = {
    **{(system, length): (1.0, 1.0) for system in ("choose", "manipulate") for length in (2, 4, 8)},
    ("manipulate", 2): (0.9858, 0.9949),
    (SEQ2SEQ, 2): (0.379, 0.150),
    (SEQ2SEQ, 4): (0.578, 0.135),
    (SEQ2SEQ, 8): (0.998, 0.133),
}


def run(plan: Plan) -> Iterator[Row]:
    study = Study("add", addition, plan)
    yield from study.table(_TABLE)
    if plan.wants(task := "the data of length 2"):
        missing = _missing_columns(forth.read_examples(fetch("add/train2/train.txt")))
        log.info("No example of length 2 has these digits and carry: %s", missing)
        yield Row(task, "slot inputs of 200 that it lacks", None, len(missing), 1)
    systems = ["choose", "manipulate", SEQ2SEQ]
    yield from study.curves(systems, [32, 128, 256, 512], trained=8, tested=16)


def _missing_columns(examples: list[forth.Example]) -> list[tuple[int, ...]]:
    every = {(a, b, carry) for a in range(10) for b in range(10) for carry in range(2)}
    return sorted(every - {example.input[:3] for example in examples})
