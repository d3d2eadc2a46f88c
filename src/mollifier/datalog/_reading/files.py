"""A file's bytes, its text, and which format it is in."""

import codecs
import enum
import gzip
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

import webencodings

from mollifier._runtime.files import PathLike, reading
from mollifier.errors import MollifierError


class Format(enum.Enum):
    """Each format, with the suffixes that announce it."""

    DELIMITED = (".tsv", ".tab", ".csv", ".md")
    CLAUSES = (".nl", ".pl", ".dl", ".pro", ".prolog", ".datalog")
    PARQUET = (".parquet", ".pq")
    WORKBOOK = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
    JSON = (".json", ".jsonl", ".ndjson")
    RDF = (".nt", ".ttl", ".nq", ".trig", ".n3", ".rdf", ".owl", ".jsonld")
    GRAPH = (".graphml", ".gexf", ".gml")
    SQLITE = (".sqlite", ".sqlite3")


SQLITE_SIGNATURE = b"SQLite format 3\0"
GZIP_SIGNATURE = b"\x1f\x8b"
_START = 1 << 16  # So many bytes show a format, even after a long comment.
_ARCHIVES = (".zip", ".bz2", ".xz", ".zst", ".tar", ".tgz", ".7z")
_SIGNATURES = {SQLITE_SIGNATURE: Format.SQLITE, b"PAR1\x15": Format.PARQUET}
_BEGINNINGS = {
    Format.WORKBOOK: rb"PK\x03\x04",
    Format.GRAPH: rb"(?s)\s*(?=<).*?<(?:graphml|gexf)\b",
    Format.RDF: rb"(?s)\s*(?:(?=<).*?<rdf:RDF\b|@prefix\s|@base\s|<\S+> <\S+> [^\n]+ \.\s)",
    Format.JSON: rb'\s*(?:\[\s*)?\{\s*"',
    Format.CLAUSES: rb"""(?mx)
      (?! (?:%.*\n)+ \w+ [ \t]+ \w [\w \t.]* (?<!\.) \r?$ )  # Unlike KONECT's edge lists.
      \s* (?: % | /\* | [:?]- | \w+\.\s*$
      | [^\t\n,;]*? (?: :- | [\w']\( ) (?: [^\t\n]*$ | .*\)\s*[.,] \s*(?:%.*)?$ ) )""",
}


def is_url(source: object) -> bool:
    """Whether a source is a URL, even one of whose `//` a `Path` has kept only one."""
    return isinstance(source, str | Path) and bool(re.match(r"[a-zA-Z][\w+]+:/", str(source)))


def without_password(url: object) -> str:
    """A URL that is safe to show. Its query goes too, since that may hold a password."""
    start = re.split(r"(?i)[?&](?:password|passwd|pwd|odbc_connect)=", str(url))[0]
    return re.sub(r"(?s)(:/+[^:/]*):.*@", r"\1:***@", start, count=1).partition("?")[0]


def suffix_of(path: PathLike) -> str:
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def damaged(path: PathLike, error: Exception) -> MollifierError:
    return MollifierError(f"{path} is cut short or damaged ({error}). Copy it again.")


@dataclass(frozen=True)
class File:
    """A file that is read once, so it may be a pipe. `suffix` is the one before any `.gz`."""

    name: str
    suffix: str
    data: bytes
    encoding: str | None = None

    @classmethod
    def at(cls, path: PathLike, encoding: str | None = None) -> "File":
        if is_url(path):
            raise MollifierError(f"{without_password(path)} is a URL. Here, give a file.")
        suffix = suffix_of(path)
        if suffix in _ARCHIVES:
            raise MollifierError(f"{path}: {suffix} files are not read. Unpack it first.")
        with reading(path):
            data = Path(path).read_bytes()
        if data.startswith(GZIP_SIGNATURE):
            try:
                data = gzip.decompress(data)
            except (OSError, EOFError, zlib.error) as error:
                raise damaged(path, error) from None
        return cls(str(path), suffix, data, encoding)

    @property
    def start(self) -> bytes:
        """The first bytes, in UTF-8 as far as they are text."""
        return webencodings.decode(self.data[:_START], "utf-8")[0].encode()

    @property
    def format(self) -> Format:
        """What the suffix says or, for one such as `.txt`, what the file begins like."""
        for signature, signed in _SIGNATURES.items():
            if self.data.startswith(signature):
                return signed
        if self.suffix == ".json" and re.search(rb'"@(?:context|id|graph)"\s*:', self.start):
            return Format.RDF
        for each in Format:
            if self.suffix in each.value:
                return each
        start = self.start if self.start.lstrip().startswith(b"<") else self.start[:4096]
        begun = (each for each, pattern in _BEGINNINGS.items() if re.match(pattern, start))
        return next(begun, Format.DELIMITED)

    def text(self) -> str:
        """The file as text, with plain line ends."""
        return self._decoded()[0].replace("\r\n", "\n").replace("\r", "\n")

    def utf8(self) -> bytes:
        """The file's text as UTF-8, which is what the parsing libraries take."""
        text, encoding = self._decoded()
        return self.data.removeprefix(codecs.BOM_UTF8) if encoding == "utf-8" else text.encode()

    def _decoded(self) -> tuple[str, str]:
        advice = "Save it as UTF-8, or name its encoding, as in --encoding windows-1252."
        try:
            text, encoding = webencodings.decode(self.data, self.encoding or "utf-8", "strict")
        except LookupError:
            raise MollifierError(
                f"--encoding is {self.encoding!r}. Give a name that the web uses, such as utf-8, "
                "utf-16le, windows-1252, latin1, macintosh, shift_jis or gbk."
            ) from None
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise MollifierError(
                f"{self.name}:{line}: found the byte 0x{error.object[error.start]:02x}, which is "
                f"not {(self.encoding or error.encoding).upper()} text. {advice}"
            ) from None
        if "\0" in text[:4096]:
            raise MollifierError(f"{self.name} holds zero bytes, so it is not text. {advice}")
        return text, encoding.name
