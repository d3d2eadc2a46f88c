"""Reading users' text, and writing files without ever leaving half of one."""

import contextlib
import os
import re
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mollifier.errors import MollifierError, without_secrets

PathLike = str | os.PathLike[str]

# Files that are kept beside a model, under its name and one of these. They are as private as it is.
CHECKPOINT = ".checkpoint"
INTERRUPTED = ".interrupted"


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Report a failure to open or decode `path` as the user's to mend."""
    try:
        yield
    except OSError as error:
        shown = without_secrets(os.fspath(path), spaces=True)
        raise MollifierError(f"cannot read {shown}: {error.strerror or error}") from None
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
        mode = _create(temporary, target)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.chmod(mode)
        temporary.replace(target)


def check_writable(path: PathLike) -> None:
    """Refuse now, before any long work, a path that `replacing` could not write."""
    with _refusing(path):
        tempfile.TemporaryFile(dir=_target(path).parent).close()


def _create(temporary: Path, target: Path) -> int:
    """Make an empty file that nobody can read who cannot read `target`. Gives its final mode."""
    if not target.exists() and target.suffix in (CHECKPOINT, INTERRUPTED):
        target = target.with_suffix("")
    temporary.unlink(missing_ok=True)
    if not target.is_file():
        temporary.touch(exist_ok=False)
        return stat.S_IMODE(temporary.stat().st_mode)
    temporary.touch(0o600, exist_ok=False)
    status = target.stat()
    mode = stat.S_IMODE(status.st_mode)
    if status.st_gid != temporary.stat().st_gid:
        try:
            os.chown(temporary, -1, status.st_gid)
        except PermissionError:  # What the target's group may do is not for another group.
            mode &= ~0o070
    temporary.chmod(mode | 0o600)
    return mode


def _target(path: PathLike) -> Path:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise MollifierError(f"cannot write {path}: it is a folder or a device. Name a file.")
    return target


@contextlib.contextmanager
def _temporary_beside(path: PathLike) -> Iterator[tuple[Path, Path]]:
    with _refusing(path):
        target = _target(path)
        temporary = target.with_name(f".{target.stem[:50]}.{os.getpid()}.part{target.suffix}")
        try:
            yield target, temporary
        finally:
            temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def _refusing(path: PathLike) -> Iterator[None]:
    """Report a failure to write `path` as the user's to mend."""
    try:
        yield
    except MollifierError:
        raise
    except Exception as error:
        # Libraries written in Rust, such as Polars, give the system's error only in their words.
        if number := re.search(r"\(os error (\d+)\)|\[Errno (\d+)\]", str(error)):
            cause = os.strerror(int(number[1] or number[2]))
        elif isinstance(error, OSError):
            cause = str(error)
        else:
            raise
        shown = without_secrets(os.fspath(path), spaces=True)
        raise MollifierError(
            f"cannot write {shown}: {cause}. Choose another path; any earlier file is unchanged."
        ) from None
