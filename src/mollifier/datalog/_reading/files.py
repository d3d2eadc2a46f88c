"""A file's bytes, and which format they are in."""

import codecs
import enum
import gzip
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

from mollifier._runtime.files import PathLike, reading
from mollifier.errors import MollifierError


class Format(enum.Enum):
    """Each format, with the suffixes that announce it."""

    DELIMITED = (".tsv", ".tab", ".csv")
    CLAUSES = (".nl", ".pl", ".dl", ".pro", ".prolog", ".datalog")
    PARQUET = (".parquet", ".pq")
    RDF = (".nt", ".ttl", ".nq", ".trig", ".n3", ".rdf")


_UNREAD = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".bz2", ".xz", ".zst")
_CLAUSE = re.compile(
    rb"""\s* (?: % | /\* | [:?]- | \w+\.\s*$
      | [^\t\n,;]*? (?: :- | [\w']\( ) (?: [^\t\n]*$ | .*\)\s*[.,] \s*(?:%.*)?$ ) )""",
    re.VERBOSE | re.MULTILINE,
)


@dataclass(frozen=True)
class File:
    """A file that is read once, so it may be a pipe. `suffix` is the one before any `.gz`."""

    name: str
    suffix: str
    data: bytes

    @classmethod
    def at(cls, path: PathLike) -> "File":
        suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
        if suffix in _UNREAD:
            raise MollifierError(f"{path}: {suffix} files are not read. Save it as CSV or TSV.")
        with reading(path):
            data = Path(path).read_bytes()
        if data.startswith(b"\x1f\x8b"):
            try:
                data = gzip.decompress(data)
            except (OSError, EOFError, zlib.error) as error:
                raise MollifierError(
                    f"{path} is cut short or damaged ({error}). Copy it again."
                ) from None
        return cls(str(path), suffix, data.removeprefix(codecs.BOM_UTF8))

    @property
    def format(self) -> Format:
        """What the suffix says or, for one such as `.txt`, what the first line looks like."""
        for each in Format:
            if self.suffix in each.value:
                return each
        return Format.CLAUSES if _CLAUSE.match(self.data[:4096]) else Format.DELIMITED

    def text(self) -> str:
        """The file as text, with plain line ends."""
        with reading(self.name):
            return self.data.decode().replace("\r\n", "\n").replace("\r", "\n")
