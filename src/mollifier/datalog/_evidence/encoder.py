"""A pretrained sentence encoder, from a model hub or a folder."""

import os
import re
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float32

from mollifier._runtime.files import PathLike
from mollifier._runtime.lazy import require
from mollifier.errors import MollifierError

# The model cards of E5 ask for this prefix wherever texts are compared or serve as features.
# Its models that take an instruction are left as they are.
_E5 = re.compile(r"(?i)(?:^|[-_])e5-(?:small|base|large)(?!.*instruct)")
_E5_PREFIX = "query: "


class Encoder:
    """It is loaded when it is first needed, and encodes no sentence twice.

    `revision` is a commit on the hub, and `prefix` goes before every sentence.
    """

    def __init__(
        self, name: str, device: str = "cpu", revision: str | None = None, prefix: str = ""
    ) -> None:
        self.name, self.revision, self.prefix, self._device = name, revision, prefix, device
        self._vectors: dict[str, np.ndarray] = {}

    @classmethod
    def opened(cls, given: "PathLike | Encoder", device: str = "cpu") -> "Encoder":
        """One that is known to load. A folder goes by its full path, which a model file keeps."""
        if isinstance(given, Encoder):
            return given
        if not (name := os.fspath(given)):
            raise MollifierError("the encoder's name is empty. Give a name on a hub, or a folder.")
        name = str(Path(name).resolve()) if (is_folder := Path(name).is_dir()) else name
        is_e5 = any(map(_E5.search, Path(name).parts[-3:]))  # A hub's cache has two more levels.
        encoder = cls(name, device, prefix=_E5_PREFIX * is_e5)
        encoder([""])
        encoder.revision = None if is_folder else _cached_revision(name)
        return encoder

    def __call__(self, sentences: Sequence[str]) -> Float32[np.ndarray, "sentences size"]:
        """Vectors of length 1."""
        if new := [each for each in dict.fromkeys(sentences) if each not in self._vectors]:
            texts = [self.prefix + each for each in new]
            found = self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
            self._vectors.update(zip(new, found.astype(np.float16), strict=True))
        return np.array([self._vectors[each] for each in sentences], np.float32)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, "cpu", self.revision, self.prefix)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @cached_property
    def _model(self) -> Any:
        library = require("sentence_transformers", "encoder")
        try:
            return library.SentenceTransformer(
                self.name, device=self._device, revision=self.revision
            )
        except Exception as error:  # The hub's client and the loaders share no narrower class.
            cause = str(error).strip().partition("\n")[0]
            raise MollifierError(
                f"cannot load the encoder {self.name!r}: {cause}\nAn encoder is a folder that "
                "holds a sentence-transformers model, or the name of one on the Hugging Face Hub, "
                "such as sentence-transformers/all-MiniLM-L6-v2."
            ) from None


def _cached_revision(name: str) -> str | None:
    """The commit that was just loaded, which names its folder in the hub's cache."""
    if (hub := sys.modules.get("huggingface_hub")) is None:  # Then it did not come from there.
        return None
    cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    for repository in [name] if "/" in name else [f"sentence-transformers/{name}", name]:
        for file in ("modules.json", "config.json"):
            if isinstance(path := hub.try_to_load_from_cache(repository, file, cache), str):
                return Path(path).parent.name
    return None
