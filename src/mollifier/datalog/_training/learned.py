"""What training gives: all that a model holds beside its facts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mollifier.datalog._probability.links import LinkModel
from mollifier.datalog._scoring.score import EvidenceWeights
from mollifier.datalog._settings.prover import Settings


@dataclass(frozen=True)
class Summary:
    """What training read, chose and measured. Its figures are estimates on the validation facts."""

    facts: int
    entities: int
    relations: int
    choices: Sequence[str]
    curve: Sequence[tuple[str, float]]  # MRR as each kind of evidence joins the score.
    soft_curve: Sequence[float]  # The soft prover's MRR alone, as it trained.
    quality: Mapping[str, tuple[int, float]]  # For each relation, its validation facts and MRR.
    stopped: str  # "finished", "time" or "interrupt".
    # For each relation, how often the first answer was right, asked from its near end.
    first_right: Mapping[str, float] = field(default_factory=dict)
    # Bins of candidates: their mean probability, the share that is true, and their number.
    calibration: Sequence[tuple[float, float, float]] = ()
    missing: int | None = None  # How many facts the graph is assumed to lack.
    other_graph: bool = False  # Whether other facts have taken the place of those measured on.


@dataclass(frozen=True)
class Learned:
    settings: Settings
    weights: EvidenceWeights
    probability: LinkModel | None  # Files of formats 1 and 2 have none, so it is fitted on use.
    summary: Summary
    targets: Sequence[int] = ()  # The relations that training spent its effort on, if not all.
