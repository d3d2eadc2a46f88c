"""The prover's settings, which the library, the command and saved models share."""

from dataclasses import dataclass, field

from mollifier.datalog._soft.settings import SoftSettings


@dataclass(frozen=True, kw_only=True)
class Settings:
    soft: SoftSettings = field(default_factory=SoftSettings)
