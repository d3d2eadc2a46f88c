"""The stages of training: learn each kind of evidence, weigh them, and fit probabilities."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from mollifier._runtime.checkpoint import Checkpoint
from mollifier._runtime.deadline import Deadline
from mollifier._runtime.progress import log, progress
from mollifier.datalog._evidence import registry
from mollifier.datalog._evidence.protocol import Evidence, Guiding, Learner, State, Task, Use
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.restatements import Restatements
from mollifier.datalog._probability.link_fitting import Bin
from mollifier.datalog._probability.links import LinkModel
from mollifier.datalog._scoring.score import Score
from mollifier.datalog._training import probabilities
from mollifier.datalog._training.learned import Learned, Summary
from mollifier.datalog._training.split import FOLD_SHARE, Split, sampling_rates
from mollifier.datalog._training.weighing import Weighed, weigh

# By when, as a share of a time limit, each stage ends. What is left is for fitting and saving.
LEARNING_SHARE = 0.6
_WEIGHING_SHARE = 0.78
_PROBABILITY_SHARE = 0.92
_FEWEST_TO_PRINT = 20  # Validation facts. A figure from fewer would mislead.


def learn(
    task: Task, split: Split, whole: Graph, deadline: Deadline, checkpoint: Checkpoint, resume: bool
) -> Learned:
    """Learn from `task`, for a model that will store the facts of `whole`."""
    notes: list[str] = []

    def tell(note: str) -> None:
        log.info(note)
        notes.append(note)

    for note in [*split.notes, *registry.notes(task)]:
        tell(note)
    states = saved.unnested() if resume and (saved := checkpoint.load()) else {}
    choices = registry.choose(task)
    learners, evidence = _learn_evidence(task, deadline, checkpoint, states, tell)
    guides = [each for each in learners.values() if isinstance(each, Guiding)]
    others = {name: w for each in guides for name, w in each.other_weights().items()}
    on_trial = [name for name in learners if choices[name].use is Use.ON_TRIAL]
    before = deadline.left()
    weighed = weigh(task, evidence, others, on_trial, deadline, _WEIGHING_SHARE)
    for kind in weighed.dropped:
        tell(f"Dropped {kind.name}: validation shows that it is not worth its time.")
    queries = _queries_in_time(task, weighed, before - deadline.left(), deadline)
    fitted, bins = _fit_probabilities(task, split, whole, weighed, queries)
    summary = Summary(
        facts=len(whole.triples),
        entities=len(whole.entities),
        relations=int(np.count_nonzero(~whole.is_phrase)),
        choices=notes,
        curve=weighed.curve,
        soft_curve=[mrr for learner in learners.values() for mrr in learner.curve],
        quality={name: (each.facts, each.mrr) for name, each in weighed.quality.items()},
        stopped=deadline.stopped,
        first_right={name: each.first_right for name, each in weighed.quality.items()},
        calibration=[(each.probability, each.true, each.facts) for each in bins],
        missing=round(fitted.assumed * int(whole.sizes @ task.is_target)),
    )
    _log_quality(summary)
    return Learned(task.settings, weighed.score.weights, fitted, summary, sorted(task.targets))


def _learn_evidence(
    task: Task,
    deadline: Deadline,
    checkpoint: Checkpoint,
    states: Mapping[str, State],
    tell: Callable[[str], None],
) -> tuple[dict[str, Learner], list[Evidence]]:
    choices, learners = registry.choose(task), dict[str, Learner]()
    earlier = dict[str, Evidence]()
    task = replace(task, earlier=earlier)
    # These are made first, so that a faulty rule or template is refused before any long work.
    early = {n: registry.KINDS[n].learner(task) for n, c in choices.items() if c.use is Use.ALWAYS}
    for name, (use, reason) in choices.items():
        if use is Use.IF_TIME and learners and deadline.is_up(LEARNING_SHARE):
            tell(f"Leaving out {name}: no time is left for it.")
            continue
        learner = learners[name] = early.get(name) or registry.KINDS[name].learner(task)
        tell(f"Using {learner.describe()}{reason and f', because {reason}'}.")
        if name in states:
            learner.resume(states[name])
        _run(name, learners, deadline, checkpoint)
        earlier[name] = learner.result()
    return learners, list(earlier.values())


def _run(
    name: str, learners: Mapping[str, Learner], deadline: Deadline, checkpoint: Checkpoint
) -> None:
    def state() -> State:
        return State.nested({kind: each.state() for kind, each in learners.items()})

    learner = learners[name]
    more = learner.steps > 0
    with progress(f"Learning {name}", learner.steps) as advance:
        while more:
            more = learner.step()
            advance()
            stopping = more and deadline.is_up(LEARNING_SHARE)
            checkpoint.save(state, now=stopping or not more)
            more = more and not stopping


def _queries_in_time(task: Task, weighed: Weighed, seconds: float, deadline: Deadline) -> int:
    """How many queries may fit the probabilities, at the pace of the weighing."""
    queries = probabilities.budget(weighed.score, task.attention, task.settings.effort)
    if math.isfinite(left := deadline.left(_PROBABILITY_SHARE)):
        queries = min(queries, int(left * max(1, weighed.queries) / max(seconds, 1e-9)))
    return min(task.workers.gather(queries))


def _fit_probabilities(
    task: Task, split: Split, whole: Graph, weighed: Weighed, queries: int
) -> tuple[LinkModel, list[Bin]]:
    """They are fitted on the graph that the model will store, so that scores are as in use."""
    score = lacking = weighed.score
    held, default = task.valid, LinkModel.default(score.weights, task.restatements)
    if not split.is_stored:  # The graph lacks the validation facts too, since the user gave them.
        more = len(task.valid) / int(whole.sizes @ task.is_target)
        default = replace(
            default, restatements=Restatements.of(whole), assumed=default.assumed + more
        )
    elif len(held):
        score = Score(score.weights, whole, score.present)
        if len(held) > FOLD_SHARE * whole.size:
            lacking, held = score, whole.triples[~task.graph.contains(whole.triples)]
    is_link = task.attention == 1  # Columns serve as examples only where there is nothing else.
    has_links = np.count_nonzero(is_link[task.valid[:, 1]]) >= probabilities.AMPLE_HIDDEN
    rates = sampling_rates(task.valid, task.attention * (is_link | (not has_links)))
    views = probabilities.views_of(lacking, held, rates, weighed.by_fold, queries)
    return probabilities.fit(score, views, default, rates, queries, task.seed, task.workers)


def _log_quality(summary: Summary) -> None:
    sizes = [summary.quality[name][0] for name in summary.first_right]
    if sum(sizes) >= _FEWEST_TO_PRINT:
        steps = ", then ".join(f"{mrr:.3f} with {name}" for name, mrr in summary.curve)
        first = np.average([*summary.first_right.values()], weights=sizes)
        log.info(
            f"Validation MRR: {steps}. "
            f"The first answer is right for {first:.0%} of {sum(sizes):,} facts."
        )
    else:
        log.info("Too few validation facts were ranked to say how good the model is.")
    log.info(
        f"Probabilities assume that about {summary.missing:,} facts are missing. "
        "--missing gives another number."
    )
