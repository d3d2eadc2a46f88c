"""What soft unification would cost, worked out without importing PyTorch."""

from collections.abc import Iterator

from mollifier.datalog._evidence.protocol import Task
from mollifier.datalog._evidence.soft.plan import Mode, Step, joins, plan
from mollifier.datalog._evidence.soft.program import Family, Program, default_templates
from mollifier.datalog._settings.soft import SoftSettings

_CELL_COST = 200  # Writing one cell of a table takes as long as this many multiplications.
_MAX_PRODUCTS = 1e9  # Multiplications for one batch, past which the pruned search is quicker.

# Rough costs on one core, from benchmarks/soft_alone.py. They are constants, and not measured as
# training runs, so that every machine makes the same choice.
_IMPORT_SECONDS = 1.5  # To import PyTorch.
_BATCH_SECONDS = 0.012  # For each batch, beside its matrix products.
_PRODUCTS_PER_SECOND = 2e10

# Soft unification that nobody asked for must fit these budgets. The setting `effort` multiplies
# them. They grow with the facts, since a user will wait longer for a larger graph.
_SECONDS_PER_FACT = 0.003
_PRODUCTS_PER_FACT = 30_000  # In one batch. With more, most of the work is spent on zeros.
_LEAST_FACTS_PER_PARAMETER = 0.2  # With fewer, the vectors memorise the facts.


def worth_trying(task: Task) -> bool:
    """Whether to train soft unification for a user who did not ask, and let validation judge it.

    There must be enough facts for its vectors, and it must train within a budget by the dense
    path: the search would slow every later query. The default settings are judged, so that a
    user who asks for longer training does not lose the kind by it.
    """
    graph, settings = task.graph, SoftSettings()
    facts, symbols = len(graph.triples), len(graph.entities) + len(graph.relations)
    if not len(task.valid) or facts < _LEAST_FACTS_PER_PARAMETER * symbols * settings.dimension:
        return False
    products = _products(Program(graph, (), default_templates(graph, settings.copies), 1))
    seconds = settings.batches(facts) * (_BATCH_SECONDS + products / _PRODUCTS_PER_SECOND)
    budget = facts * task.settings.effort
    is_dense = products <= min(_MAX_PRODUCTS, _PRODUCTS_PER_FACT * budget)
    return is_dense and _IMPORT_SECONDS + seconds <= _SECONDS_PER_FACT * budget


def prefers_dense(program: Program, settings: SoftSettings, allowance: float = 1) -> bool:
    """Whether `dense.py` gives the scores that `settings` describe, within its budget.

    The budget is multiplied by `allowance`, for work that is done only once.
    """
    algebra = (settings.unification, settings.kernel, settings.conjunction, settings.aggregation)
    factorises = algebra == ("joint", "gaussian", "product", "sum") and settings.depth <= 1
    return factorises and _products(program) <= allowance * _MAX_PRODUCTS


def _products(program: Program) -> float:
    """The multiplications that the dense path makes for one batch."""
    entities, relations = float(len(program.graph.entities)), program.identity + 1
    products = relations * entities**2 * _CELL_COST
    for family in program.families:
        if len(family.shape.body) > 1 or family.shape.constants:
            products += len(family.rules) * entities**2 * (relations + _CELL_COST)
        for step, held, _ in contractions(family):
            products += len(family.rules) * entities ** len({*held, *step.terms})
    return products


def contractions(family: Family) -> Iterator[tuple[Step, list[int], list[int]]]:
    """Each step, with the variables that the partial result has before it and after it."""
    constants = family.shape.constant_terms
    held: list[int] = []
    for step, _, needed in joins(plan(family.shape, Mode()).steps, [0, *constants]):
        kept = sorted({*held, *step.terms} & {0, 1, *needed} - {*constants})
        yield step, held, kept
        held = kept
