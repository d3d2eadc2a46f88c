"""How a sketch is trained."""

import math
from dataclasses import dataclass

from mollifier.errors import MollifierError


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults are meant to serve every sketch.

    Training ends by itself, or sooner at `epochs` or after `time` seconds. It starts afresh, up to
    `restarts` times, when it stalls. `learning_rate` is divided by √fan-in for each layer.
    """

    seed: int = 0
    epochs: int | None = None
    time: float | None = None
    restarts: int = 15
    learning_rate: float = 0.3
    batch_size: int = 64

    def __post_init__(self) -> None:
        for name in ("epochs", "time", "learning_rate", "batch_size"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise MollifierError(f"{name} is {value}. Give a number above 0.")
        if min(self.seed, self.restarts) < 0:
            raise MollifierError("seed and restarts are whole numbers from 0 up.")


DEFAULT_SETTINGS = Settings()
