"""How a sketch is trained."""

import math
from dataclasses import dataclass
from typing import Literal

from mollifier.errors import MollifierError
from mollifier.forth._language.limits import whole_setting


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Settings for `train`. The defaults are meant to serve every sketch.

    Training ends by itself, or sooner at `epochs` or after `time` seconds. It starts afresh, up to
    `restarts` times, when it stalls. `learning_rate` is divided by √fan-in for each layer.
    `search` says whether exact search works beside gradient descent, not at all, or alone. With
    `order`, a slot may learn a comparison such as `D0 < D-1` in place of a table.
    """

    seed: int = 0
    epochs: int | None = None
    time: float | None = None
    restarts: int = 15
    learning_rate: float = 0.3
    batch_size: int = 64
    search: Literal["auto", "off", "only"] = "auto"
    order: bool = True

    def __post_init__(self) -> None:
        if self.search not in ("auto", "off", "only"):
            raise MollifierError(f"search is {self.search!r}. Give auto, off or only.")
        for name, least in {"seed": 0, "batch_size": 1}.items():
            object.__setattr__(self, name, whole_setting(name, getattr(self, name), least))
        if self.restarts < 0:
            raise MollifierError(f"restarts is {self.restarts}. Give a whole number from 0 up.")
        for name in ("epochs", "time", "learning_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise MollifierError(f"{name} is {value}. Give a number above 0.")


DEFAULT_SETTINGS = Settings()
