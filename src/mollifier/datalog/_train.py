"""`train`: read, split, learn each kind of evidence, weigh them."""

import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mollifier._runtime.checkpoint import Checkpoint
from mollifier._runtime.deadline import Deadline
from mollifier._runtime.files import PathLike
from mollifier._runtime.progress import log, progress
from mollifier._runtime.workers import worker_pool
from mollifier.datalog._evidence import registry
from mollifier.datalog._evidence.protocol import Learner, State, Task
from mollifier.datalog._model import Model
from mollifier.datalog._model_file import Learned, Summary
from mollifier.datalog._reading import Source, read, read_labels
from mollifier.datalog._settings.prover import Settings, kinds_in
from mollifier.datalog._training.given import describe, read_given
from mollifier.datalog._training.split import split, unleaked
from mollifier.datalog._training.weighing import weigh
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    from torch import nn

_LEARNING_SHARE, _WEIGHING_SHARE = 0.65, 0.85  # By when, of a time limit, each stage ends.


def train(
    facts: Source,
    *,
    valid: Source | None = None,
    test: Source | None = None,
    rules: PathLike | None = None,
    templates: PathLike | None = None,
    mentions: Source | None = None,
    labels: PathLike | Mapping[str, str] | None = None,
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
) -> Model:
    """Learn to complete `facts`, which are anything that `read` takes.

    Without `valid`, a slice is held out to weigh the evidence, and stored again afterwards.
    `test` is only checked for facts that leak into training.
    `rules` and `templates` are paths, or the text itself if it holds `:-`. `settings` changes
    the preset's settings by name. After `time` seconds, or at Ctrl-C, the best model so far is
    returned. Progress is kept at `checkpoint`, from which `resume` goes on.
    With `distributed`, the processes that `torchrun` started share the work; all must call this.
    """
    chosen = Settings.of(preset, settings or {})
    chosen.warn_of_unused()
    _check_options(seed := operator.index(seed), threads, device, time)
    with worker_pool(threads, distributed) as workers:
        clock = Deadline(time, workers)
        names = read_labels({} if labels is None else labels)
        whole, known, shapes = read_given(facts, rules, templates, mentions)
        log.info(describe(whole))
        if test is not None:
            unleaked(whole, read(test), "test")
        graph, held_out, note = split(whole, None if valid is None else read(valid), seed)
        log.info(note)
        task = Task(
            graph,
            held_out,
            chosen,
            known,
            shapes,
            reader,
            seed,
            device,
            workers,
            bool(time),
            lambda: not clock.left(_LEARNING_SHARE),
        )
        run = (
            graph.entities,
            graph.relations,
            graph.triples,
            held_out,
            chosen,
            known,
            shapes,
            seed,
        )
        keeper = Checkpoint(checkpoint, "datalog checkpoint", run, writes=workers.rank == 0)
        states = saved.unnested() if resume and (saved := keeper.load()) else {}
        with clock.catching_interrupts():
            learned = _learn(task, clock, keeper, states, [note], len(whole.triples))
    return Model(learned, whole, names)


def _learn(
    task: Task,
    clock: Deadline,
    keeper: Checkpoint,
    states: Mapping[str, State],
    notes: list[str],
    facts: int,
) -> Learned:
    def tell(note: str) -> None:
        log.info(note)
        notes.append(note)

    chosen, learners = registry.choose(task), dict[str, Learner]()
    # A faulty template should be refused before any long work.
    early = {"soft": registry.learner("soft", task)} if task.templates and "soft" in chosen else {}
    for name, reason in chosen.items():
        if name == "soft" and learners and clock.is_up(_LEARNING_SHARE):
            tell("Leaving out soft: no time is left for it.")
            continue
        learner = learners[name] = early.get(name) or registry.learner(name, task)
        tell(f"Using {registry.describe(name, learner)}{reason and f', because {reason}'}.")
        if name in states:
            learner.resume(states[name])
        _run(name, learners, clock, keeper)
    evidence = registry.results(learners)
    optional = {"similar"} - set(kinds_in(task.settings.evidence))
    weighed = weigh(task, evidence, optional, lambda: clock.is_up(_WEIGHING_SHARE))
    for note in weighed.notes:
        tell(note)
    if weighed.curve:
        steps = ", then ".join(f"{mrr:.3f} with {name}" for name, mrr in weighed.curve)
        log.info(f"Validation MRR: {steps}.")
    soft_curve = learners["soft"].curve if "soft" in learners else []
    sizes = facts, len(task.graph.entities), int((~task.graph.is_phrase).sum())
    summary = Summary(*sizes, notes, weighed.curve, soft_curve, weighed.quality, clock.stopped)
    return Learned(task.settings, weighed.recipe, weighed.calibration, summary)


def _run(name: str, learners: Mapping[str, Learner], clock: Deadline, keeper: Checkpoint) -> None:
    def state() -> State:
        return State.nested({kind: each.state() for kind, each in learners.items()})

    learner = learners[name]
    more = learner.steps > 0
    with progress(f"Learning {name}", learner.steps) as advance:
        while more:
            more = learner.step()
            advance()
            stopping = more and clock.is_up(_LEARNING_SHARE)
            keeper.save(state, now=stopping or not more)
            more = more and not stopping


def _check_options(seed: int, threads: int | None, device: str, time: float | None) -> None:
    if seed < 0 or (threads is not None and threads < 1) or (time is not None and not time > 0):
        raise MollifierError("seed must be 0 or more, and threads and time above 0.")
    if device != "cpu":
        from mollifier._runtime.compute import find_device

        find_device(device)
