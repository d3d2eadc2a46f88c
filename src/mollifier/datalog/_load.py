"""`load`: open a saved model, whether it completes facts or forecasts them."""

from typing import TYPE_CHECKING, Any

from mollifier._runtime import storage
from mollifier._runtime.files import PathLike
from mollifier.datalog._model import Model
from mollifier.datalog._saving import model_file

if TYPE_CHECKING:
    from torch import nn


def load(path: PathLike, *, reader: "nn.Module | None" = None) -> Any:
    """Open a saved `Model`, or a `Forecast`.

    If it was trained with a custom `reader` of mentions, give one again.
    """
    with storage.opened(path, model_file.KIND) as saved:
        if "forecast" in saved.details:
            from mollifier.datalog._time.model import restored  # Other models open without it.

            return restored(saved)
        return Model(*model_file.restore(saved, reader))
