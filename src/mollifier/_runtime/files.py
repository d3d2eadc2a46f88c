"""Reading users' text, and writing files without ever leaving half of one."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from mollifier.errors import MollifierError

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Report a failure to open or decode `path` as the user's to mend."""
    try:
        yield
    except OSError as error:
        raise MollifierError(f"cannot read {path}: {error.strerror or error}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise MollifierError(
            f"{path}:{line}: found the byte 0x{error.object[error.start]:02x}, which is not "
            "UTF-8 text. Save the file as UTF-8."
        ) from None


def read_text(path: PathLike) -> str:
    """A UTF-8 file's text, without a byte-order mark and with plain line ends."""
    with reading(path):
        return Path(path).read_text(encoding="utf-8-sig")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path to write, which takes the place of `path` once it is whole."""
    with _temporary_beside(path) as (target, temporary):
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)


def check_writable(path: PathLike) -> None:
    """Refuse now, before any long work, a path that `replacing` could not write."""
    with _temporary_beside(path) as (_, temporary):
        temporary.touch()


@contextlib.contextmanager
def _temporary_beside(path: PathLike) -> Iterator[tuple[Path, Path]]:
    try:
        target = Path(path).resolve()
        if target.exists() and not target.is_file():
            raise MollifierError(f"cannot write {path}: it is a folder or a device. Name a file.")
        temporary = target.with_name(f".{target.stem[:50]}.{os.getpid()}.part{target.suffix}")
        try:
            yield target, temporary
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise MollifierError(
            f"cannot write {path}: {error.strerror or error}. Choose another path; "
            "any earlier file is unchanged."
        ) from None
