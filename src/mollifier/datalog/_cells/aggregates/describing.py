"""An aggregate as the body of a rule, and in words."""

from collections.abc import Sequence

from mollifier.datalog._cells.aggregates.database import Cell, Database
from mollifier.datalog._cells.aggregates.planning import Aggregate, Measure
from mollifier.datalog._cells.features import ROW, VALUE
from mollifier.datalog._language.syntax import Atom, Compound, Term, Value, Variable

_READ, _CELL, _LATEST = Variable("R"), Variable("A"), Variable("L")
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
_OF_ROWS = {
    "count": "the number of {rows}",
    "since_last": "the days since the last of {rows}",
    "since_first": "the days since the first of {rows}",
    "pace": "the usual days between {rows}",
    "overdue": "the wait since the last of {rows}, as a multiple of the usual wait",
}


def span_text(seconds: float) -> str:
    """Such as "30 days"."""
    unit, size = next((each for each in _UNITS if seconds % each[1] == 0), _UNITS[-1])
    return f"{seconds / size:.12g} {unit}{'s' * (seconds != size)}"


def body(database: Database, aggregate: Aggregate) -> tuple[Atom, ...]:
    """Goals from `ROW` to `VALUE`, such as `aggregate_all(mean(A), (of(R, X), sum(R, A)), V)`."""
    route, measure, start, goals = aggregate.route, aggregate.measure, ROW, []
    if route.latest:
        link = Atom(database.column(route.latest).relation, (_READ, ROW))
        start, goals = _LATEST, [_gathering(Atom("latest", (_READ,)), [link], _LATEST)]
    if not route.down:
        cell = aggregate.cells[-1]
        if not (database.when and database.column(cell).type == "date"):
            return tuple(_chain(database, aggregate.cells, start, VALUE, "P"))
        days = Atom("days_since", (_CELL, VALUE))
        return (*_chain(database, aggregate.cells, start, _CELL, "P"), days)
    anchor = Variable("P") if route.up else start
    goals += _chain(database, route.up, start, anchor, "Q")
    inner = _chain(database, route.down, _READ, anchor, "S")
    if measure:
        inner += _chain(database, [*measure.via, measure.cell], _READ, _CELL, "T")
    return (*goals, _gathering(_operation(aggregate), inner, VALUE))


def words(database: Database, aggregate: Aggregate) -> str:
    """Such as "the mean total of its orders"."""
    route, measure, statistic = aggregate.route, aggregate.measure, aggregate.statistic
    owner = "its" + " latest" * bool(route.latest)
    owner += "".join(f" {_noun(database, link)}'s" for link in route.up)
    if not route.down:
        cell = aggregate.cells[-1]
        is_age = database.when and database.column(cell).type == "date"
        return f"{'the days since ' * bool(is_age)}{owner} {cell.column}"
    foot = route.down[0]
    rows = f"{owner} {foot.table}" + " rows" * (not foot.table.endswith("s"))
    if sum(link.table == foot.table for link in database.links_to(database.target(foot))) > 1:
        rows += f" by {foot.column}"
    window = ""
    if aggregate.scale and statistic != "mean":
        window = f" in the last {span_text(aggregate.scale)}"
    if measure is None:
        return _OF_ROWS[statistic].format(rows=rows) + window
    what = _measure_words(database, measure)
    if statistic == "latest":
        return (
            f"whether the last of {rows} has {what}"
            if measure.is_share
            else f"the last {what} of {rows}"
        )
    if statistic == "sum":
        total = (
            f"the number of {rows} with {what}"
            if measure.is_share
            else f"the sum of {what} over {rows}"
        )
        return total + window
    recent = f" (half-life {aggregate.scale:g} rows)" if aggregate.scale else ""
    mean = f"the share of {rows} with {what}" if measure.is_share else f"the mean {what} of {rows}"
    return mean + recent


def _measure_words(database: Database, measure: Measure) -> str:
    name = "".join(f"{_noun(database, link)}'s " for link in measure.via) + measure.cell.column
    if measure.is_empty:
        return f"no {name}"
    if measure.category is not None:
        return f"{name} {measure.category.rpartition('=')[2]}"
    if measure.relative_to:
        return f"{name} (as a multiple of the usual)"
    is_delay = database.when and database.column(measure.cell).type == "date"
    return f"days to {name}" if is_delay else name


def _noun(database: Database, link: Cell) -> str:
    """What a link points to: `constructor` for the column `constructorId`."""
    bare = link.column.removesuffix("Id").removesuffix("ID").removesuffix("_id").rstrip("_ ")
    return bare or database.target(link)


def _operation(aggregate: Aggregate) -> Atom:
    measure, name = aggregate.measure, aggregate.statistic
    arguments: list[Term] = [_CELL] if measure else []
    if measure and measure.is_share:
        name = {"mean": "share", "sum": "count", "latest": "latest"}[name]
        name += "_empty" if measure.is_empty else "_equal"
        arguments += [] if measure.category is None else [measure.category]
    if measure and measure.relative_to:
        name = f"relative_{name}"
    if aggregate.scale and aggregate.statistic == "mean":
        name, arguments = f"recent_{name}", [*arguments, Value(f"{aggregate.scale:g}")]
    elif aggregate.scale:
        name, arguments = f"{name}_within", [*arguments, Value(span_text(aggregate.scale))]
    return Atom(name, tuple(arguments))


def _gathering(operation: Atom, goals: Sequence[Atom], result: Variable) -> Atom:
    joined = goals[0] if len(goals) == 1 else Compound.of(",", *goals)
    return Compound.of("aggregate_all", operation, joined, result)


def _chain(
    database: Database, cells: Sequence[Cell], start: Term, end: Term, prefix: str
) -> list[Atom]:
    """A goal for each cell, from `start` to `end` through variables that are named by `prefix`."""
    between = [Variable(prefix * (place + 1)) for place in range(len(cells) - 1)]
    terms = [start, *between, end]
    return [
        Atom(database.column(cell).relation, (terms[place], terms[place + 1]))
        for place, cell in enumerate(cells)
    ]
