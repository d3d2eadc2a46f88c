"""gNTP: complete a knowledge graph, with a proof for each answer.

Names are imported on first use, so the exact solver starts without NumPy or PyTorch.
"""

from typing import TYPE_CHECKING

from mollifier._lazy import exports

if TYPE_CHECKING:
    from mollifier.datalog._answers import Answer as Answer, Proof as Proof
    from mollifier.datalog._evaluation import Evaluation as Evaluation
    from mollifier.datalog._exact import Program as Program, Solution as Solution
    from mollifier.datalog._facts import Facts as Facts
    from mollifier.datalog._model import Model as Model, load as load
    from mollifier.datalog._reading import read as read
    from mollifier.datalog._rule_list import LearnedRule as LearnedRule
    from mollifier.datalog._soft.prover import Prover as Prover
    from mollifier.datalog._training import train as train
    from mollifier.datalog._tuning import tune as tune
else:
    _HOMES = {
        "_answers": "Answer Proof",
        "_evaluation": "Evaluation",
        "_exact": "Program Solution",
        "_facts": "Facts",
        "_model": "Model load",
        "_reading": "read",
        "_rule_list": "LearnedRule",
        "_soft.prover": "Prover",
        "_training": "train",
        "_tuning": "tune",
    }
    __all__, __getattr__, __dir__ = exports(__name__, _HOMES)
