"""Values and rules about cells, as a person would write them."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from mollifier.datalog._cells.features import ROW, VALUE, Feature
from mollifier.datalog._cells.scales import DAY, YEAR
from mollifier.datalog._language.syntax import (
    Atom,
    Compound,
    Rule,
    Term,
    Value,
    Variable,
    plain_atoms,
)

ANSWER = Variable("Y")


def value_text(value: float, is_date: bool, give_or_take: float = 0.0) -> Value:
    """A number or a date, with no more digits than an error of `give_or_take` leaves."""
    if is_date:
        return Value(_date_text(value, give_or_take))
    if give_or_take > 0:
        value = round(value, 1 - math.floor(math.log10(give_or_take)))
    return Value(f"{value + 0:.12g}")


def short_text(value: float, is_date: bool) -> Value:
    """A date, or a number to four digits or so."""
    return value_text(value, is_date, 0 if is_date else min(abs(value) / 100, 10))


def amount_text(amount: float, is_date: bool) -> str:
    """The size of a difference, such as "3.5" or "28 years"."""
    size = abs(amount)
    if not is_date:
        return f"{float(f'{size:.3g}'):.12g}"
    units = (("year", YEAR), ("day", DAY), ("hour", 3600), ("minute", 60), ("second", 1))
    unit, seconds = next((each for each in units if size >= 2 * each[1]), units[-1])
    return f"{size / seconds:.0f} {unit}s"


def called(feature: Feature) -> str:
    return feature.words or feature.column


def substituted(body: Iterable[Atom], terms: dict[Variable, Term], suffix: str = "") -> list[Atom]:
    """The goals with `terms` for some variables, and a suffix on the others but `ROW`."""

    def term(each: Term) -> Term:
        if not isinstance(each, Variable) or each in terms:
            return terms[each] if isinstance(each, Variable) else each
        return each if each == ROW else Variable(each.name + suffix)

    def goal(atom: Atom) -> Atom:
        if isinstance(atom, Compound):
            parts = (goal(part) if isinstance(part, Atom) else term(part) for part in atom.parts)
            return Compound.of(atom.predicate, *parts)
        return Atom(atom.predicate, tuple(map(term, atom.arguments)))

    return [goal(atom) for atom in body]


def having(body: Iterable[Atom], value: Term, suffix: str = "") -> list[Atom]:
    return substituted(body, {VALUE: value}, suffix)


def denied(goals: Sequence[Atom]) -> Atom:
    return Compound.of("\\+", _joined(goals))


def counted(goals: Sequence[Atom]) -> Atom:
    return Compound.of("aggregate_all", Compound.of("count"), _joined(goals), VALUE)


def reads(body: Iterable[Atom], relation: str) -> bool:
    return any(atom.predicate == relation for atom in plain_atoms(body))


def _joined(goals: Sequence[Atom]) -> Atom:
    return goals[0] if len(goals) == 1 else Compound.of(",", *goals)


def rule_for(target: Feature, answer: Term, body: Iterable[Atom]) -> Rule:
    return Rule(Atom(target.column, (ROW, answer)), tuple(body))


def _date_text(seconds: float, give_or_take: float) -> str:
    """The first of January at midnight cannot be told from a bare year, so it is shown as one."""
    if give_or_take >= YEAR:
        return str(round(1970 + seconds / YEAR))
    text = str(np.datetime64(round(seconds), "s")).replace("T", " ")
    if give_or_take >= DAY:
        return text[: -12 if give_or_take >= YEAR / 12 else -9]
    return text.removesuffix(" 00:00:00").removesuffix("-01-01" if not give_or_take else "")
