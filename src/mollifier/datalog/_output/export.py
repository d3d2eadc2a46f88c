"""Writing predictions one at a time: for people, as JSON Lines, or as CSV."""

import csv
import json
from collections.abc import Callable, Iterable
from typing import TextIO

from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._language.wording import atom_text
from mollifier.errors import printable

_ENDS = ("subject", "relation", "object")
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_text(answers: Iterable[Answer], file: TextIO) -> None:
    for answer in answers:
        print(answer, end="\n\n", file=file, flush=True)


def write_json_lines(answers: Iterable[Answer], file: TextIO) -> None:
    for answer in answers:
        row = dict(zip(_ENDS, answer.fact, strict=True)) | answer.to_json()
        print(json.dumps(row), file=file, flush=True)


def write_csv(answers: Iterable[Answer], file: TextIO) -> None:
    """A row for each prediction, with its best proof."""
    writer = csv.writer(file)
    labels = [f"{end}_label" for end in _ENDS]
    writer.writerow([*_ENDS, "probability", "score", "explained", "rule", "facts", *labels])
    for answer in answers:
        rule, facts = "", ""
        for proof in answer.proofs[:1]:
            atoms = (node.fact for node in proof.derivation.walk() if node.fact)
            rule, facts = (
                proof.rule or "",
                "; ".join(atom_text(atom, proof.label) for atom in atoms),
            )
        figures = [f"{value:.6g}" for value in (answer.probability, answer.score, answer.explained)]
        texts = [rule, facts, *(answer.labels.get(name, name) for name in answer.fact)]
        writer.writerow([*map(_as_text, answer.fact), *figures, *map(_as_text, texts)])


def _as_text(cell: str) -> str:
    """A spreadsheet shows a cell that starts with an apostrophe, and never runs it."""
    return "'" * cell.lstrip().startswith(_FORMULA_STARTS) + printable(cell)


WRITERS: dict[str, Callable[[Iterable[Answer], TextIO], None]] = {
    "text": write_text,
    "jsonl": write_json_lines,
    "csv": write_csv,
}
