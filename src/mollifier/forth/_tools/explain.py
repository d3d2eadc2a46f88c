"""What the slots have learned, as tables."""

import functools
import html
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mollifier.errors import SourceError, printable
from mollifier.forth._exact.program import Program
from mollifier.forth._exact.rules import conditions, expression
from mollifier.forth._exact.tables import key_of
from mollifier.forth._examples import Examples, as_examples
from mollifier.forth._language.instructions import Located, Slot
from mollifier.forth._sketch.choices import Cells
from mollifier.forth._sketch.interpreted import Interpreted
from mollifier.forth._sketch.module import Sketch

_SHOWN_WHOLE = 300  # A larger table is shown only over the ranges that training saw.
_MOST_SHOWN = 10_000
_MOST_EXPORTED = 40_000  # Tables must fit in Gforth's dictionary and in our own `max_words`.
_Grid = tuple[str, list[list[str]]]


@dataclass(frozen=True)
class SlotTable:
    """A slot's decision for each combination of the cells that it observes.

    `unseen` holds the combinations that no training example led to, and is None if that is not
    known. If the slot cannot be a table, `decisions` is empty and `problem` says why. If it has
    learned to compare, `rule` says how, such as "SWAP if D0 < D-1 else NOP", and is what prints.
    """

    name: str
    source: str
    line: int
    observes: tuple[str, ...]
    decisions: dict[Cells, str] = field(default_factory=dict)
    unseen: frozenset[Cells] | None = None
    problem: str | None = None
    rule: str | None = None

    def __str__(self) -> str:
        lines = [self._heading()]
        for title, rows in self._grids():
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines += ["", *filter(None, [title])]
            lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(map(printable, [*lines, "", self._remark()])).rstrip()

    def _repr_html_(self) -> str:
        parts = [f"<p><code>{html.escape(self._heading())}</code></p>"]
        for title, (header, *rows) in self._grids():
            head = "".join(f"<th>{html.escape(cell)}</th>" for cell in header)
            body = "".join(
                f"<tr><th>{html.escape(label)}</th>{''.join(map(_html_cell, cells))}</tr>"
                for label, *cells in rows
            )
            parts.append(
                f"<table><caption>{html.escape(title)}</caption><tr>{head}</tr>{body}</table>"
            )
        return "".join([*parts, f"<p>{html.escape(self._remark())}</p>"])

    def _heading(self) -> str:
        return f"Slot {self.name}, line {self.line}: {self.source}"

    def _remark(self) -> str:
        if self.rule:
            return self.rule
        if self.problem or self.unseen is None or not self.observes:
            return self.problem or ""
        total = len(self.decisions)
        if not self.unseen:
            return f"Training saw all {total} of these inputs, and no others."
        return (
            f"{len(self.unseen)} of these {total} inputs, marked (?), were never seen in training."
        )

    def _grids(self) -> Iterator[_Grid]:
        """The last two inputs span a grid, and there is one grid for each value of the others."""
        if self.rule:
            return
        if len(self.observes) < 2 and self.decisions:
            header = [*self.observes, "decision"] if self.observes else ["input", "decision"]
            rows = [[repr(key[0]) if key else "any", self._entry(key)] for key in self.decisions]
            yield "", [header, *rows]
            return
        for fixed, keys in itertools.groupby(self.decisions, lambda key: key[:-2]):
            lines = [list(line) for _, line in itertools.groupby(keys, lambda key: key[-2])]
            header = [" \\ ".join(self.observes[-2:]), *(repr(key[-1]) for key in lines[0])]
            rows = [[repr(line[0][-2]), *map(self._entry, line)] for line in lines]
            yield ", ".join(map("{} = {!r}".format, self.observes, fixed)), [header, *rows]

    def _entry(self, key: Cells) -> str:
        return self.decisions[key] + ("(?)" if key in (self.unseen or ()) else "")


@dataclass(frozen=True)
class Explanation:
    """A table for each slot. It prints as text, and shows as HTML in a notebook."""

    slots: tuple[SlotTable, ...]

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.slots)) or "This program has no slots."

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self.slots)


def explain(model: Program | Sketch, examples: Examples | None = None) -> Explanation:
    """Each slot's table. `examples` stand in for the training set, if `train` was not used."""
    sketch = Sketch._of(model)
    if interpreted := sketch._interpreted:
        return _explain_interpreted(interpreted, examples)
    seen = (
        sketch._seen
        if examples is None
        else sketch._measure(as_examples(examples, sketch._signature))[1]
    )
    slots = sketch.program._tree.slots
    tables = [_table(sketch, slot, seen[slot.name] if seen else None) for slot in slots]
    return Explanation(tuple(tables))


def _explain_interpreted(model: Interpreted, examples: Examples | None) -> Explanation:
    """A constant is shown as a slot that observes nothing, with its value for a rule."""
    seen = model.seen if examples is None else model.measure(model.calls(examples))[1]
    tables = []
    for slot in model.script.slots:
        about = slot.name, slot.text, slot.span.line, tuple(place.label for place in slot.observed)
        choice, met = model.choice(slot), (seen or {}).get(slot.name, set())
        rule = None if choice.table or not slot.observed else choice.rule
        text = expression(rule, about[3], functools.partial(label, slot)) if rule else None
        rows = choice.every_row(_MOST_SHOWN) or ([] if slot.observed else [()])
        problem = f"This slot is a table of {len(choice.table):,} rows. An export lists them."
        decisions = {row: label(slot, choice.decide(slot, row)) for row in rows}
        unseen = None if seen is None else frozenset(rows) - met
        tables.append(SlotTable(*about, decisions, unseen, None if rows or text else problem, text))
    for (name, _, span), value in zip(model.script.constants, model.constants, strict=True):
        tables.append(SlotTable(name, Located(span).text, span.line, (), rule=repr(value)))
    return Explanation(tuple(tables))


def axes(sketch: Sketch, slot: Slot, seen: set[tuple[int, ...]] | None, most: int) -> list[range]:
    """The values of each input to tabulate: all or, if that is over `most` rows, those seen."""
    if not seen or len(sketch.values) ** len(slot.observed) <= most or _has_rule(sketch, slot):
        return [sketch.values] * len(slot.observed)
    return [range(min(column), max(column) + 1) for column in zip(*seen, strict=True)]


def exported_ranges(sketch: Sketch, slot: Slot) -> list[range]:
    """The values of each input that an exported table covers."""
    ranges = axes(sketch, slot, sketch._seen[slot.name] if sketch._seen else None, _MOST_EXPORTED)
    if problem := obstacle(sketch, slot, ranges, _MOST_EXPORTED):
        raise SourceError("the sketch cannot be exported", slot.span, problem)
    return ranges


def _has_rule(sketch: Sketch, slot: Slot) -> bool:
    return slot.name in sketch._decisions().rules


def obstacle(sketch: Sketch, slot: Slot, ranges: Sequence[range], most: int) -> str | None:
    """Why the slot cannot be a table of at most `most` rows, if it cannot."""
    if slot.name in sketch._observing_vectors:
        return "This slot cannot be a table: it observes vectors, which have no list of values."
    if math.prod(map(len, ranges)) > most:
        return (
            f"This slot cannot be a table: its {len(ranges)} inputs have more than {most:,} "
            "combinations of values. Observe fewer cells, or train with a smaller width."
        )
    return None


def _table(sketch: Sketch, slot: Slot, seen: set[tuple[int, ...]] | None) -> SlotTable:
    about = slot.name, slot.text, slot.span.line, tuple(place.label for place in slot.observed)
    decisions, ranges = sketch._decisions(), axes(sketch, slot, seen, _SHOWN_WHOLE)
    comparisons, text = decisions.comparisons.get(slot.name, ()), None
    if rule := decisions.rules.get(slot.name):
        text = expression(conditions(rule), about[3], functools.partial(label, slot))
    if problem := obstacle(sketch, slot, ranges, _MOST_SHOWN):
        return SlotTable(*about, problem=None if rule else problem, rule=text)
    rows, met = list(itertools.product(*ranges)), {key_of(comparisons, row) for row in seen or ()}
    labels = [label(slot, decision) for decision in decisions.table(slot, rows)]
    unseen = frozenset(row for row in rows if key_of(comparisons, row) not in met)
    table = dict(zip(rows, labels, strict=True))
    return SlotTable(*about, table, None if seen is None else unseen, rule=text)


def label(slot: Slot, decision: tuple[int, ...]) -> str:
    """The chosen word, or what each named cell gets: a value, or another cell."""
    if slot.action == "choose":
        return slot.labels[decision[0]]
    if slot.action == "manipulate":
        return ",".join(map(str, decision))
    return ",".join(slot.places[source].label for source in slot.permutations[decision[0]])


def _html_cell(entry: str) -> str:
    style = ' style="opacity: 0.55; font-style: italic"' if entry.endswith("(?)") else ""
    return f"<td{style}>{html.escape(entry)}</td>"
