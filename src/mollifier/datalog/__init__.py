"""gNTP: complete a knowledge graph, with a proof for each answer.

Names are imported on first use, so the exact solver starts without NumPy or PyTorch.
"""

from typing import TYPE_CHECKING

from mollifier._lazy import exports

if TYPE_CHECKING:
    from mollifier.datalog._answers import Answer, Proof
    from mollifier.datalog._evaluation import Evaluation
    from mollifier.datalog._exact import Program, Solution
    from mollifier.datalog._facts import Facts
    from mollifier.datalog._model import Model, load
    from mollifier.datalog._reading import read
    from mollifier.datalog._rule_list import LearnedRule
    from mollifier.datalog._soft.prover import Prover
    from mollifier.datalog._training import train
    from mollifier.datalog._tuning import tune

__all__ = [
    "Answer",
    "Evaluation",
    "Facts",
    "LearnedRule",
    "Model",
    "Program",
    "Proof",
    "Prover",
    "Solution",
    "load",
    "read",
    "train",
    "tune",
]

__getattr__ = exports(
    __name__,
    {
        "Answer": "_answers",
        "Evaluation": "_evaluation",
        "Facts": "_facts",
        "LearnedRule": "_rule_list",
        "Model": "_model",
        "Program": "_exact",
        "Proof": "_answers",
        "Prover": "_soft.prover",
        "Solution": "_exact",
        "load": "_model",
        "read": "_reading",
        "train": "_training",
        "tune": "_tuning",
    },
)
