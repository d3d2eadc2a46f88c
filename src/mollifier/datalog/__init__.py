"""gNTP: complete a knowledge graph, with a proof for each answer.

Names are imported on first use, so the exact solver starts without NumPy or PyTorch.
"""

from typing import TYPE_CHECKING

from mollifier._runtime.lazy import exports

if TYPE_CHECKING:
    from mollifier.datalog._answers.answer import Answer as Answer, Proof as Proof
    from mollifier.datalog._answers.doubt import Doubt as Doubt
    from mollifier.datalog._filling.filling import Filled as Filled, fill as fill
    from mollifier.datalog._filling.imputer import Imputer as Imputer
    from mollifier.datalog._graph.facts import Facts as Facts
    from mollifier.datalog._inference.evaluation import Evaluation as Evaluation
    from mollifier.datalog._inference.rules import LearnedRule as LearnedRule
    from mollifier.datalog._learning.program import learn as learn
    from mollifier.datalog._load import load as load
    from mollifier.datalog._model import Model as Model
    from mollifier.datalog._programs.layer import Layer as Layer
    from mollifier.datalog._programs.ports import OneOf as OneOf
    from mollifier.datalog._programs.program import Program as Program, Solution as Solution
    from mollifier.datalog._prover import Prover as Prover
    from mollifier.datalog._reading import read as read
    from mollifier.datalog._time.model import Forecast as Forecast
    from mollifier.datalog._train import train as train
    from mollifier.datalog._tune import tune as tune
else:
    _HOMES = {
        "_answers.answer": "Answer Proof",
        "_answers.doubt": "Doubt",
        "_filling.filling": "Filled fill",
        "_filling.imputer": "Imputer",
        "_inference.evaluation": "Evaluation",
        "_programs.layer": "Layer",
        "_programs.ports": "OneOf",
        "_programs.program": "Program Solution",
        "_graph.facts": "Facts",
        "_learning.program": "learn",
        "_load": "load",
        "_model": "Model",
        "_reading": "read",
        "_inference.rules": "LearnedRule",
        "_prover": "Prover",
        "_time.model": "Forecast",
        "_train": "train",
        "_tune": "tune",
    }
    __all__, __getattr__, __dir__ = exports(__name__, _HOMES)
