"""Model files: tensors and JSON in a safetensors file, so loading runs no code.

`docs/model-format.md` describes the formats.
"""

import contextlib
import json
import mmap
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from mollifier._runtime.files import PathLike, reading, replacing
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    import numpy as np

    from mollifier._runtime.blocks import Checked

FORMAT = 3
MAPPED = "mapped/"  # A tensor whose name starts so stays in the file, and is checked as it is used.
_KEY = "mollifier"  # In the file's metadata.
_DETAILS = ".details"
_CHECKSUMS = ".checksums"
_TYPES = {"U8": "u1", "I32": "<i4", "I64": "<i8", "F32": "<f4"}  # Of mapped tensors.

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
    mapped: Mapping[str, "Checked"] = {}  # By the rest of their names.


def save(
    path: PathLike, kind: str, details: Mapping[str, Any], tensors: Mapping[str, "np.ndarray"]
) -> None:
    """Write a file of some `kind`, such as "forth model", atomically.

    Equal contents give equal bytes. Contiguous arrays are written from where they lie.
    """
    import numpy as np

    from mollifier._runtime.blocks import checksums

    arrays = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    arrays[_DETAILS] = np.frombuffer(json.dumps(details).encode(), np.uint8)
    blocks = np.array(
        [crc for name in sorted(arrays) for crc in checksums(arrays[name])], np.uint32
    )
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
            names = file.keys()
            tensors = {n: file.get_tensor(n) for n in names if not n.startswith(MAPPED)}
        tensors |= _mapped(path) if len(tensors) < len(names) else {}
        yield (_format_1 if header["format"] == 1 else _in_blocks)(path, header, tensors)
    except (
        safetensors.SafetensorError,
        LookupError,
        TypeError,
        ValueError,
        RecursionError,
    ) as error:
        _refuse(path, error)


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


def _mapped(path: PathLike) -> Arrays:
    """The tensors that stay in the file. The library would copy them."""
    import numpy as np

    with reading(path), Path(path).open("rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: np.frombuffer(
            data[start:][slice(*entry["data_offsets"])], _TYPES[entry["dtype"]]
        ).reshape(entry["shape"])
        for name, entry in json.loads(bytes(data[8:start])).items()
        if name.startswith(MAPPED)
    }


def _format_1(path: PathLike, header: Mapping[str, Any], tensors: Arrays) -> Saved:
    total = zlib.crc32(json.dumps([header["details"], sorted(tensors)]).encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].data, total)
    if total != header["checksum"]:
        _refuse(path)
    return Saved(header["details"], tensors, 1)


def _in_blocks(path: PathLike, header: Mapping[str, Any], tensors: Arrays) -> Saved:
    from mollifier._runtime.blocks import Checked, count

    expected, mapped = tensors.pop(_CHECKSUMS), {}
    if (_layout_checksum(tensors), sum(map(count, tensors.values()))) != (
        header["checksum"],
        len(expected),
    ):
        _refuse(path)
    for name in sorted(tensors):
        own = Checked(tensors[name], expected, partial(_refuse, path))
        expected = expected[count(tensors[name]) :]
        if name.startswith(MAPPED):
            mapped[name.removeprefix(MAPPED)] = own
            del tensors[name]
        else:
            own.whole()
    return Saved(json.loads(tensors.pop(_DETAILS).tobytes()), tensors, header["format"], mapped)


def _refuse(path: PathLike, cause: object = "its checksum does not match") -> NoReturn:
    raise MollifierError(
        f"{path} is cut short or damaged ({cause}). Copy it again, or train it again."
    ) from None


def _layout_checksum(arrays: Arrays) -> int:
    layout = [(name, arrays[name].dtype.name, arrays[name].shape) for name in sorted(arrays)]
    return zlib.crc32(json.dumps(layout).encode())
