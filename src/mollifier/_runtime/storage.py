"""Model files: tensors and one JSON header in a safetensors file, so loading runs no code."""

import contextlib
import json
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mollifier._runtime.files import PathLike, reading, replacing
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    import numpy as np

FORMAT = 1
_KEY = "mollifier"


def save(
    path: PathLike, kind: str, details: Mapping[str, Any], tensors: Mapping[str, "np.ndarray"]
) -> None:
    """Write a file of some `kind`, such as "forth model", atomically.

    Equal contents give equal bytes.
    """
    import numpy as np
    import safetensors.numpy

    arrays = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    checksum = _checksum(details, arrays)
    header = {"format": FORMAT, "kind": kind, "checksum": checksum, "details": details}
    contents = safetensors.numpy.save(arrays, metadata={_KEY: json.dumps(header)})
    with replacing(path) as temporary:
        temporary.write_bytes(contents)


@contextlib.contextmanager
def opened(path: PathLike, kind: str) -> Iterator[tuple[dict[str, Any], dict[str, "np.ndarray"]]]:
    """Give the details and tensors of a saved file.

    Build the model inside the block: a missing or misshapen part is then reported as damage.
    """
    import safetensors

    if not _starts_like_safetensors(path):
        raise MollifierError(f"{path} is not a mollifier model. Give a file that `train` wrote.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = _checked_header(path, kind, file.metadata() or {})
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["checksum"] != _checksum(header["details"], tensors):
            raise ValueError("its checksum does not match")
        yield header["details"], tensors
    except (
        safetensors.SafetensorError,
        LookupError,
        TypeError,
        ValueError,
        RecursionError,
    ) as error:
        raise MollifierError(
            f"{path} is cut short or damaged ({error}). Copy it again, or train it again."
        ) from None


def is_model(path: PathLike) -> bool:
    """Whether `path` is meant as a saved model, whole or not, rather than as a program."""
    return Path(path).suffix == ".mollifier" or _starts_like_safetensors(path)


def _starts_like_safetensors(path: PathLike) -> bool:
    with reading(path):
        if Path(path).is_fifo():  # Looking at a pipe would use it up.
            return False
        with Path(path).open("rb") as file:
            return file.read(9)[4:] == b"\0\0\0\0{"  # The end of a header's length, then JSON.


def _checked_header(path: PathLike, kind: str, metadata: Mapping[str, str]) -> dict[str, Any]:
    if _KEY not in metadata:
        raise MollifierError(f"{path} holds another program's tensors, not a mollifier model.")
    header: dict[str, Any] = json.loads(metadata[_KEY])
    if header["format"] > FORMAT:
        raise MollifierError(
            f"{path} has format {header['format']}, from a newer mollifier; this one reads "
            f"formats up to {FORMAT}. Upgrade mollifier."
        )
    if header["kind"] != kind:
        command = str(header["kind"]).partition(" ")[0]
        raise MollifierError(
            f"{path} is a {header['kind']}, not a {kind}. Use it with `mollifier {command}`."
        )
    return header


def _checksum(details: Mapping[str, Any], tensors: Mapping[str, "np.ndarray"]) -> int:
    total = zlib.crc32(json.dumps([details, sorted(tensors)]).encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].tobytes(), total)
    return total
