"""`train`: read, split, learn each kind of evidence, weigh them, fit probabilities."""

import operator
from collections.abc import Collection, Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from mollifier._runtime.checkpoint import Checkpoint
from mollifier._runtime.deadline import Deadline
from mollifier._runtime.files import PathLike
from mollifier._runtime.progress import log
from mollifier._runtime.workers import WorkerPool, worker_pool
from mollifier.datalog._evidence import registry
from mollifier.datalog._evidence.encoder import Encoder
from mollifier.datalog._evidence.protocol import Task
from mollifier.datalog._graph import editing
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.names import Names
from mollifier.datalog._model import Model
from mollifier.datalog._reading import Source, read, read_false, read_labels
from mollifier.datalog._settings.prover import Settings
from mollifier.datalog._training import stages
from mollifier.datalog._training.given import describe, read_given
from mollifier.datalog._training.split import split, unleaked
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    from torch import nn

    from mollifier.datalog._cells.columns import CellModels

_CELLS_SHARE = 0.3  # Of a time limit, after which no more columns are begun.


def train(
    facts: Source,
    *,
    valid: Source | None = None,
    test: Source | None = None,
    rules: PathLike | None = None,
    templates: PathLike | None = None,
    mentions: Source | None = None,
    labels: PathLike | Mapping[str, str] | None = None,
    negatives: Source | None = None,
    nodes: Source | None = None,
    texts: Source | None = None,
    values: Source | None = None,
    encoder: PathLike | Encoder | None = None,
    remove: Source | None = None,
    target: str | Iterable[str] = (),
    when: str | Iterable[str] | None = None,
    outcomes: Source | None = None,
    within: str | timedelta | None = None,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    reader: "nn.Module | None" = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    time: float | None = None,
    checkpoint: PathLike | None = None,
    resume: bool = False,
    distributed: bool | None = None,
) -> Any:
    """Learn to complete `facts`, which are anything that `read` takes.

    Without `valid`, a slice is held out to weigh the evidence, and stored again afterwards.
    `test` is only checked for facts that leak into training.
    `negatives`, `nodes`, `texts` and `values` are as for `read`, and `remove` has facts to leave
    out. `target` names the relations to spend the effort on.
    `encoder` is a sentence-transformers model that reads the texts and the mentions: its name on
    the Hugging Face Hub, or a folder.
    `rules` and `templates` are paths, or the text itself if it holds `:-`. `settings` changes
    the preset's settings by name. After `time` seconds, or at Ctrl-C, the best model so far is
    returned. Progress is kept at `checkpoint`, from which `resume` goes on.
    With `distributed`, the processes that `torchrun` started share the work; all must call this.

    With `when`, the columns that date facts or rows, the result is a `Forecast` and not a `Model`.
    It forecasts links, or else `outcomes`: a table of entity, date and outcome, or a rule that is
    to hold `within` a span such as `"30d"`. `valid` is then the latest stretch of either.
    """
    chosen = Settings.of(preset, settings or {})
    chosen.warn_of_unused()
    registry.check_names(chosen)
    _check_options(seed := operator.index(seed), threads, device, time)
    with worker_pool(threads, distributed) as workers:
        deadline = Deadline(time, workers)
        stored = read(
            facts, negatives=negatives, nodes=nodes, texts=texts, values=values, when=when
        )
        names = {**stored.labels, **read_labels({} if labels is None else labels)}
        wanted = [target] if isinstance(target, str) else list(target)
        if stored.when or outcomes is not None or within is not None:
            from mollifier.datalog._time import training  # A graph with no dates needs none of it.

            unused: dict[str, object] = {
                "rules": rules,
                "templates": templates,
                "mentions": mentions,
            }
            unused |= {"encoder": encoder, "reader": reader, "settings": settings or None}
            training.refuse(unused | {"preset": None if preset == "default" else preset})
            wish = training.Wish(outcomes, within, wanted, valid, remove, seed)
            return training.train_forecast(stored, names, wish, deadline, workers)
        if remove is not None:
            stored = editing.removed(Graph(stored), read_false(remove)).facts
        whole, known, shapes = read_given(stored, rules, templates, mentions)
        targets = _targets(
            whole,
            [name for name in wanted if name not in whole.values or name in whole.relations],
            names,
        )
        if not whole.is_goal.any():  # A table of numbers alone leaves the prover nothing to learn.
            chosen = Settings.of("default", {"evidence": "priors"})
        log.info(describe(whole))
        if test is not None:
            unleaked(whole, read(test), "test")
        given = None if valid is None else read(valid)
        parts = split(whole, given, whole.among_goals(targets), seed)
        opened = None if encoder is None else Encoder.opened(encoder, device)
        if opened and not stored.texts and mentions is None:
            log.warning("no entity has a text, so the encoder has only their keys to read.")
        task = Task(
            parts.graph,
            parts.valid,
            chosen,
            known,
            shapes,
            _reader(whole, opened) if reader is None else reader,
            seed,
            device,
            workers,
            hurried=bool(time),
            stop=lambda: not deadline.left(stages.LEARNING_SHARE),
            targets=targets,
            restatements=parts.restatements,
            encoder=opened,
        )
        keeper = Checkpoint(checkpoint, "datalog checkpoint", _run(task), workers)
        with deadline.catching_interrupts():
            columns = [*wanted, *(whole.relations[each] for each in targets)]
            cells = _learn_cells(whole, columns, seed, workers, deadline)
            learned = stages.learn(task, parts, whole, deadline, keeper, resume)
    return Model(learned, whole, names, cells)


def _learn_cells(
    graph: Graph, wanted: Collection[str], seed: int, workers: WorkerPool, deadline: Deadline
) -> "CellModels | None":
    """Models of the `wanted` columns, or else of those with empty cells. Others wait for use."""
    if not (graph.values or graph.tables):
        return None
    from mollifier.datalog._cells.columns import Cells  # A graph alone trains without Polars.

    cells = Cells(graph.facts, seed=seed)
    columns = (
        [name for name in cells.columns if name in wanted] if wanted else cells.worth_learning()
    )
    cells.learn(columns, workers, lambda: not deadline.left(_CELLS_SHARE))
    for name in cells.learned.columns:
        log.info(f"{name}: {cells.quality_text(name)}.")
    return cells.learned


def _targets(graph: Graph, wanted: Iterable[str], labels: Mapping[str, str]) -> list[int]:
    goals = {name: r for name, r in graph.relation_numbers.items() if graph.is_goal[r]}
    return sorted(set(map(Names("relation", goals, labels).number, wanted)))


def _reader(graph: Graph, encoder: Encoder | None) -> "nn.Module | None":
    if encoder is None or not graph.is_phrase.any():
        return None
    from mollifier.datalog._evidence.text.vectors.reader import EncoderReader  # It needs PyTorch.

    return EncoderReader(encoder)


def _run(task: Task) -> list[object]:
    """All that a checkpoint's run must share with this one."""
    facts = task.graph.facts
    given = [
        facts.entities,
        facts.relations,
        facts.triples,
        facts.negatives,
        facts.texts,
        facts.values,
        task.encoder and task.encoder.name,
    ]
    return [*given, task.valid, task.targets, task.settings, task.rules, task.templates, task.seed]


def _check_options(seed: int, threads: int | None, device: str, time: float | None) -> None:
    if seed < 0 or (threads is not None and threads < 1) or (time is not None and not time > 0):
        raise MollifierError("seed must be 0 or more, and threads and time above 0.")
    if device != "cpu":
        from mollifier._runtime.compute import find_device

        find_device(device)
