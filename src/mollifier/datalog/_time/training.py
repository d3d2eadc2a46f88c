"""`train`, for dated facts and rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from mollifier._runtime.deadline import Deadline
from mollifier._runtime.progress import log
from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._time import dates, dating, events
from mollifier.datalog._time.links import forecaster as links
from mollifier.datalog._time.model import Forecast, Learned
from mollifier.datalog._time.outcomes import forecaster as rows
from mollifier.datalog._time.outcomes.subjects import Subjects
from mollifier.datalog._time.questions import Summary
from mollifier.errors import MollifierError


class Wish(NamedTuple):
    """The keywords of `train` that a forecast uses."""

    outcomes: Any
    within: dates.Span | None
    targets: Sequence[str]
    valid: Any
    remove: Any
    seed: int


def refuse(unused: Mapping[str, object]) -> None:
    """The keywords of `train` that a forecast has no use for must be None."""
    for name in (name for name, given in unused.items() if given is not None):
        raise MollifierError(f"a forecast takes no {name}. Leave out either that or --when.")


def train_forecast(
    facts: Facts, labels: Mapping[str, str], wish: Wish, deadline: Deadline, workers: WorkerPool
) -> Forecast:
    """A model of the outcomes if there are any, and otherwise of the dated links."""
    outcomes, within, targets, valid, remove, seed = wish
    if not facts.when:
        hint = dating.suggestion(facts) or "Name the column with --when."
        raise MollifierError(f"a forecast needs to know what dates the facts or rows. {hint}")
    if remove is not None:
        facts = events.removed(Graph(facts), remove).facts
    span = None if within is None else dates.span(within)
    if outcomes is not None:
        outcomes, kind = rows.opened(outcomes, facts, labels)
        if kind.column is None:
            facts = replace(facts, when=dating.with_own_dates(facts, kind.table))
    for line in dating.lines(facts):
        log.info(line)
    link_model = outcome_model = None
    if outcomes is not None:
        subjects = Subjects(facts.tables, facts.when, kind, labels)
        outcome_model, *measured = rows.learn(subjects, outcomes, valid, within=span, seed=seed)
    elif (dated := events.of(facts))["time"].count():
        link_model, *measured = links.learn(
            dated,
            None if valid is None else events.of(events.read_like(valid, facts)),
            labels,
            within=span,
            targets=targets,
            seed=seed,
            deadline=deadline,
            workers=workers,
        )
    else:
        raise MollifierError(
            "--when dates the rows of tables here, so say what to forecast: give --outcomes a "
            "table of entity, date and outcome, or a rule and --within. If each row is a dated "
            "link between two entities, name their columns, as in --columns "
            f"{_likely_ends(facts)}."
        )
    counts = len(facts), len(facts.entities), len(facts.relations)
    summary = Summary(*counts, *measured, deadline.stopped)  # type: ignore[arg-type, call-arg]
    for line in summary.choices:
        log.info(line)
    return Forecast(Learned(link_model, outcome_model, summary), Graph(facts), labels)


def _likely_ends(facts: Facts) -> str:
    columns = [each for table in facts.tables for each in table.columns]
    ends = [each.name for each in columns if each.type in ("category", "link", "code")]
    return ",".join(ends if len(ends) == 2 and len(facts.tables) == 1 else ["buyer", "product"])
