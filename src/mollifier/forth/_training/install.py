"""Putting tables into a sketch's networks, where they then decide."""

import math
from collections.abc import Sequence

import torch
from torch.nn.functional import cross_entropy

from mollifier._runtime.adam import Adam
from mollifier._runtime.compute import to_arrays, to_tensors
from mollifier.forth._exact.tables import Filling, Table, domains
from mollifier.forth._examples import Example
from mollifier.forth._language.instructions import Slot
from mollifier.forth._sketch.module import DEFAULT_RATE, Sketch
from mollifier.forth._training.order import completed, rules_near
from mollifier.forth._training.stopping import Fit, full_check

BETAS = (0.9, 0.95)
_LEAST_TO_IMITATE = 8  # Entries. A network finds no pattern in fewer.
_IMITATION_STEPS = 100
_OWN_MARGIN = 4.0  # The most that a network's scores differ by, beside the table's 13.8.


def install(sketch: Sketch, filling: Filling) -> None:
    """Make the slots decide by `filling`. Their networks guess the entries that it lacks."""
    for name, network in sketch._perceptrons().items():
        table = filling[name]
        network.reset_parameters()
        if table.comparisons and table.entries:
            network.hold(completed(table))
        elif not table.comparisons and len(table.entries) >= _LEAST_TO_IMITATE and _has_gaps(table):
            network.hold(table, _imitate(sketch, sketch._slots[name], table))
        else:
            network.hold(Table(table.entries))


def simplify(
    sketch: Sketch, examples: Sequence[Example], valid: Sequence[Example], fit: Fit
) -> Fit:
    """Replace each learned table by an order rule, unless the examples clearly prefer the table."""
    for name, network in sketch._perceptrons().items():
        if network.rule or sketch._seen is None:
            continue
        rows = sorted(sketch._seen[name])
        decisions = sketch._decisions().table(sketch._slots[name], rows)
        for rule in rules_near(dict(zip(rows, decisions, strict=True))):
            weights, seen = to_arrays(network.state_dict()), sketch._seen
            network.hold(rule)
            if not clearly_better(fit, ruled := full_check(sketch, examples, valid)):
                fit = ruled
                break
            network.load_state_dict(to_tensors(weights))
            sketch._seen = seen
    return fit


def clearly_better(fit: Fit, other: Fit) -> bool:
    """Whether `fit` is ahead by more than a flexible model gains by fitting noise.

    That is taken as the square root of the examples that it still gets wrong. Validation, which
    nothing is fitted to, decides first.
    """
    if fit.valid and other.valid and fit.valid.exact != other.valid.exact:
        return fit.valid.exact > other.valid.exact
    lead = (fit.train.exact - other.train.exact) * fit.train.examples
    return lead > math.sqrt((1 - fit.train.exact) * fit.train.examples)


def _has_gaps(table: Table) -> bool:
    columns = zip(*table.entries, strict=True)
    return math.prod(max(column) - min(column) + 1 for column in columns) > len(table.entries)


def _imitate(sketch: Sketch, slot: Slot, table: Table) -> float:
    """Train the slot's network on the table. Gives a scale at which it cannot overrule that."""
    network, domain = sketch._perceptrons()[slot.name], domains(slot, sketch.values)[0]
    rows, decisions = zip(*sorted(table.entries.items()), strict=True)
    cells = [sketch._decisions().one_hot(column) for column in zip(*rows, strict=True)]
    wanted = torch.tensor(decisions, device=sketch._like.device).flatten() - domain.start
    named = {str(n): pair for n, pair in enumerate(network.rates()) if pair[0].numel()}
    rates = {key: DEFAULT_RATE * rate for key, (_, rate) in named.items()}
    optimiser = Adam({key: pair[0] for key, pair in named.items()}, rates, BETAS, max_norm=1)
    for _ in range(_IMITATION_STEPS):
        optimiser.step(
            cross_entropy(network.scorer()(cells, len(rows)).view(len(wanted), -1), wanted)
        )
    scores = network.scorer()(cells, len(rows))
    return _OWN_MARGIN / max(_OWN_MARGIN, (scores.max() - scores.min()).item())
