"""A pretrained sentence encoder, from a model hub or a folder."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float32

from mollifier._runtime.files import PathLike
from mollifier._runtime.lazy import require
from mollifier.errors import MollifierError


class Encoder:
    """It is loaded when it is first needed, and encodes no sentence twice."""

    def __init__(self, name: str, device: str = "cpu") -> None:
        self.name, self._device = name, device
        self._vectors: dict[str, np.ndarray] = {}

    @classmethod
    def opened(cls, given: "PathLike | Encoder", device: str = "cpu") -> "Encoder":
        """One that is known to load. A folder goes by its full path, which a model file keeps."""
        if isinstance(given, Encoder):
            return given
        if not (name := os.fspath(given)):
            raise MollifierError("the encoder's name is empty. Give a name on a hub, or a folder.")
        encoder = cls(str(Path(name).resolve()) if Path(name).is_dir() else name, device)
        encoder([""])
        return encoder

    def __call__(self, sentences: Sequence[str]) -> Float32[np.ndarray, "sentences size"]:
        """Vectors of length 1."""
        if new := [each for each in dict.fromkeys(sentences) if each not in self._vectors]:
            found = self._model.encode(new, normalize_embeddings=True, show_progress_bar=False)
            self._vectors.update(zip(new, found.astype(np.float16), strict=True))
        return np.array([self._vectors[each] for each in sentences], np.float32)

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.name,)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @cached_property
    def _model(self) -> Any:
        library = require("sentence_transformers", "encoder")
        try:
            return library.SentenceTransformer(self.name, device=self._device)
        except Exception as error:  # The hub's client and the loaders share no narrower class.
            cause = str(error).strip().partition("\n")[0]
            raise MollifierError(
                f"cannot load the encoder {self.name!r}: {cause}\nAn encoder is a folder that "
                "holds a sentence-transformers model, or the name of one on the Hugging Face Hub, "
                "such as sentence-transformers/all-MiniLM-L6-v2."
            ) from None
