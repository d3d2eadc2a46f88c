"""The prover's settings, which the library, the command and saved models share."""

import math
from collections.abc import Mapping, Set
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from mollifier._runtime.progress import log
from mollifier.datalog._graph.names import suggestion
from mollifier.datalog._settings.ranges import check
from mollifier.datalog._settings.soft import PRESETS, SoftSettings
from mollifier.errors import MollifierError

_LISTS = ("evidence", "without")
_RANGES = {
    "effort": (0.1, 100),
    "rule_length": (0, 8),
    "rules_per_relation": (1, 100_000),
    "examples": (1, math.inf),
    "beam": (1, 100_000),
    "ridge": (1e-3, 1e6),
    "max_facts": (1, math.inf),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Which evidence is gathered, and how much is spent on each kind."""

    preset: str = "default"
    effort: float = 1.0  # Scales the budgets of training, and lowers the gain that work must bring.
    evidence: str = ""  # Kinds to use, joined by commas. If empty, the prover chooses.
    without: str = ""  # Kinds to leave out of that choice.
    rule_length: int = 0  # The longest mined body. With 0, the graph's shape decides.
    rules_per_relation: int = 1000  # The most that are mined in each direction.
    examples: int = 100_000  # Roughly how many hidden facts, in all, weigh the mined rules.
    beam: int = 128  # The most entities that a mined rule's search carries to its next step.
    chain: bool = False  # Whether mined rules use their own conclusions, whatever validation says.
    ridge: float = 1.0  # Of the regression over similar entities.
    max_facts: int = 10_000_000  # The most that known rules may derive.
    soft: SoftSettings = field(default_factory=SoftSettings)

    def __post_init__(self) -> None:
        check(self, _RANGES, {})

    @classmethod
    def of(cls, preset: str, changes: Mapping[str, Any]) -> "Settings":
        """A preset, with some of its settings changed. The soft prover's go by their own names."""
        if preset not in PRESETS:
            raise MollifierError(f"unknown preset {preset!r}. Use one of: {', '.join(PRESETS)}.")
        own = {each.name for each in fields(cls)} - {"preset", "soft"}
        soft = {each.name for each in fields(SoftSettings)}
        for name in changes.keys() - own - soft:
            raise MollifierError(f"unknown setting {name!r}.{suggestion(name, own | soft)}")
        changes = {name: _plain(name, value) for name, value in changes.items()}
        return cls(
            preset=preset,
            soft=replace(PRESETS[preset], **{name: changes[name] for name in soft & set(changes)}),
            **{name: changes[name] for name in own & set(changes)},
        )

    def warn_of_unused(self) -> None:
        for name in _LISTS:
            if self.preset != "default" and getattr(self, name):
                log.warning(
                    f"the preset {self.preset} is soft unification alone, so the setting {name} "
                    "has no effect. Use the default preset to choose kinds of evidence."
                )

    def flat(self) -> dict[str, Any]:
        """Every setting but the preset, as `of` takes them."""
        own = {name: value for name, value in asdict(self).items() if name != "preset"}
        return own.pop("soft") | own


def _plain(name: str, value: Any) -> Any:
    """A setting as JSON holds it: NumPy's values as Python's, and a list of kinds as text."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if name in _LISTS and isinstance(value, list | tuple | Set):
        return ",".join(sorted(map(str, value)))
    return value


def kinds_in(listed: object) -> list[str]:
    return str(listed).replace(",", " ").split()
