"""A copy of JSON Lines, or of a JSON list of objects, in which only the changed values differ."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mollifier.datalog._filling.writers.delimited import write_like
from mollifier.datalog._filling.writers.edits import Edit, Writer, origin
from mollifier.datalog._reading.files import File
from mollifier.errors import MollifierError

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:]*")
_LIST = re.compile(r'\s*(?:\{\s*"(?:[^"\\]|\\.)*"\s*:\s*)?\[\s*(?=\{)')  # Or {"rows": [...]}.


class RecordsWriter(Writer):
    suffixes = (".jsonl", ".json", ".ndjson")

    def write(self, edits: Sequence[Edit], path: Path) -> None:
        file = File.at(self.source, self.encoding)
        text = file.utf8().decode()
        starts = self._starts(text)
        changes = []
        for edit in edits:
            name, lines = edit.column.name, origin(edit.table).lines
            first = lines.filter(edit.column.values.is_not_null()).head(1)
            like = [_fields(text, starts[line])[0].get(name) for line in first]
            is_text = not like or like[0] is None or text[like[0][0]] == '"'
            for line, new in zip(edit.lines, edit.texts, strict=True):
                fields, end = _fields(text, starts[line])
                added = f", {json.dumps(name, ensure_ascii=False)}: " * (name not in fields)
                changes.append((*fields.get(name, (end, end)), added + _literal(new, is_text)))
        pieces, done = [], 0
        for start, end, new in sorted(changes):
            pieces += [text[done:start], new]
            done = end
        write_like(file, ["".join([*pieces, text[done:]]).encode()], path)

    def _starts(self, text: str) -> dict[int, int]:
        """Where each row starts, by its line in JSON Lines and by its number in a list."""
        values = list(_values(text, 0))
        if len(values) == 1 and (within := _LIST.match(text)):
            starts = dict(enumerate((start for _, start, _ in _values(text, within.end())), 1))
        else:
            starts, line, done = {}, 1, 0
            for _, start, _ in values:
                line, done = line + text.count("\n", done, start), start
                starts[line] = start
        lines = origin(self.tables[0]).lines
        if not (lines.is_unique().all() and all(text[starts[line]] == "{" for line in lines)):
            raise MollifierError(
                f"cannot fill {self.source}. Give each row as an object on a line."
            )
        return starts


def _values(text: str, place: int) -> Iterator[tuple[Any, int, int]]:
    """The JSON values up to the end of the list or object at `place`, and their extents."""
    while (start := _BETWEEN.match(text, place).end()) < len(text) and text[start] not in "]}":  # type: ignore[union-attr]
        value, place = _DECODER.raw_decode(text, start)
        yield value, start, place


def _fields(text: str, start: int) -> tuple[dict[str, tuple[int, int]], int]:
    """The extent of each value of the object at `start`, and where the last one ends."""
    items = list(_values(text, start + 1))
    pairs = zip(items[::2], items[1::2], strict=True)
    return {name: (first, last) for (name, _, _), (_, first, last) in pairs}, items[-1][2]


def _literal(text: str | None, is_text: bool) -> str:
    if text is not None and not is_text:
        with contextlib.suppress(ValueError):
            return json.dumps(json.loads(text.lower()))
    return json.dumps(text, ensure_ascii=False)
