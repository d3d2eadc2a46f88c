"""Model files: tensors and JSON in a safetensors file, so loading runs no code.

`docs/model-format.md` describes the formats.
"""

import contextlib
import json
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mollifier._runtime.files import PathLike, reading, replacing
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    import numpy as np

FORMAT = 2
BLOCK = 1 << 20  # Bytes of a tensor for each checksum, so that a part can be checked alone.
_KEY, _DETAILS, _CHECKSUMS = "mollifier", ".details", ".checksums"

Arrays = dict[str, "np.ndarray"]


class State(NamedTuple):
    """Something to save: JSON and arrays."""

    details: dict[str, Any]
    tensors: Arrays

    @classmethod
    def nested(cls, states: Mapping[str, "State"]) -> "State":
        """Several states as one, each under its name."""
        tensors = {f"{n}/{key}": each for n, s in states.items() for key, each in s.tensors.items()}
        return cls({name: state.details for name, state in states.items()}, tensors)

    def unnested(self) -> dict[str, "State"]:
        return {name: self.part(name) for name in self.details}

    def part(self, name: str) -> "State":
        """The state that was nested under `name`, or an empty one."""
        paths = (path for path in self.tensors if path.startswith(f"{name}/"))
        tensors = {path.removeprefix(f"{name}/"): self.tensors[path] for path in paths}
        return State(self.details.get(name, {}), tensors)


class Saved(NamedTuple):
    """What a file holds, and the format that it was written in."""

    details: dict[str, Any]
    tensors: Arrays
    format: int


def save(
    path: PathLike, kind: str, details: Mapping[str, Any], tensors: Mapping[str, "np.ndarray"]
) -> None:
    """Write a file of some `kind`, such as "forth model", atomically.

    Equal contents give equal bytes. Contiguous arrays are written from where they lie.
    """
    import numpy as np

    arrays = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    arrays[_DETAILS] = np.frombuffer(json.dumps(details).encode(), np.uint8)
    blocks = np.array(_block_checksums(arrays), np.uint32)
    header = {"format": FORMAT, "kind": kind, "checksum": _layout_checksum(arrays)}
    with replacing(path) as temporary:
        _write(temporary, arrays | {_CHECKSUMS: blocks}, {_KEY: json.dumps(header)})


@contextlib.contextmanager
def opened(path: PathLike, kind: str) -> Iterator[Saved]:
    """Give the checked contents of a saved file.

    Build the model inside the block: a missing or misshapen part is then reported as damage.
    """
    import safetensors

    if not _starts_like_safetensors(path):
        raise MollifierError(f"{path} is not a mollifier model. Give a file that `train` wrote.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = _checked_header(path, kind, file.metadata() or {})
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        details = _checked_details(header, tensors)
        yield Saved(details, tensors, header["format"])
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


def _write(path: Path, arrays: Arrays, metadata: dict[str, str]) -> None:
    import safetensors.numpy

    path.touch()
    mode = path.stat().st_mode  # The library makes a file that only its owner may read.
    try:
        safetensors.numpy.save_file(arrays, path, metadata)
    except safetensors.SafetensorError as error:
        raise OSError(str(error).rpartition(": ")[2]) from None
    path.chmod(mode)


def _checked_details(header: Mapping[str, Any], tensors: Arrays) -> dict[str, Any]:
    """The details, once the checksums match. The format's own tensors leave `tensors`."""
    if header["format"] == 1:
        total = zlib.crc32(json.dumps([header["details"], sorted(tensors)]).encode())
        for name in sorted(tensors):
            total = zlib.crc32(tensors[name].data, total)
        if total == header["checksum"]:
            return header["details"]
    else:
        expected = tensors.pop(_CHECKSUMS).tolist(), header["checksum"]
        if (_block_checksums(tensors), _layout_checksum(tensors)) == expected:
            return json.loads(tensors.pop(_DETAILS).tobytes())
    raise ValueError("its checksum does not match")


def _block_checksums(arrays: Arrays) -> list[int]:
    """The CRC-32 of each block of each array, in the order of their names."""
    flat = (arrays[name].reshape(-1).view("u1") for name in sorted(arrays))
    return [zlib.crc32(a[at : at + BLOCK].data) for a in flat for at in range(0, len(a), BLOCK)]


def _layout_checksum(arrays: Arrays) -> int:
    layout = [(name, arrays[name].dtype.name, arrays[name].shape) for name in sorted(arrays)]
    return zlib.crc32(json.dumps(layout).encode())
