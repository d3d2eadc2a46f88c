"""From a graph, rules and templates to parameters that are ready to train."""

from collections.abc import Sequence

import numpy as np
from torch import nn

from mollifier._runtime.deadline import Stop, never
from mollifier.datalog._evidence.soft.program import Program, default_templates
from mollifier.datalog._evidence.soft.start import start_from_data
from mollifier.datalog._evidence.soft.symbols import Symbols
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._language.syntax import Rule, Template
from mollifier.datalog._settings.soft import SoftSettings


def build(
    graph: Graph,
    rules: Sequence[Rule],
    templates: Sequence[Template],
    settings: SoftSettings,
    reader: nn.Module | None,
    seed: int,
    stop: Stop = never,
) -> Symbols:
    """Initial parameters, in evaluation mode. With no `templates`, the default ones are used."""
    templates = templates or default_templates(graph, settings.copies)
    symbols = Symbols(Program(graph, rules, templates, settings.depth), settings, reader, seed)
    if settings.start == "data":
        start_from_data(symbols.eval(), np.random.default_rng(seed), stop)
    return symbols.eval()
