"""A file of queries. Each line stands alone, so that a bad one costs no other its answer."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from mollifier.datalog._language.parser import parse_query
from mollifier.datalog._language.syntax import Atom, Variable
from mollifier.datalog._reading.columns import FACTS, listed
from mollifier.datalog._reading.delimited import unquoted
from mollifier.datalog._reading.files import File
from mollifier.datalog._reading.table import COMMENT, PADDING
from mollifier.errors import MollifierError, SourceError, Span

Query = Atom | str | MollifierError

# A line that starts like `p(` and has no tab, unless it is a row such as `f(x),is,?`.
_PROGRAM = re.compile(
    r"(?!.*\S\t+\S|.*[,;]\s*\?\s*$)\s*(?:\?-\s*)?(?:\\\+|\(+\w+\(|(?:'.*?'|\".*?\"|[^\s,;%]+?)\()"
)
_QUOTED = re.compile(r"'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\"|%.*")
_CONNECTIVE = re.compile(r":-|\\\+|\)\s*[,;]")
_NAME = r"\s*([a-z0-9][A-Za-z0-9_]*|'[^'\\]+')\s*"
_PLAIN_FACT = re.compile(rf"\s*([a-z][A-Za-z0-9_]*|'[^'\\]+')\({_NAME},{_NAME}\)\.?\s*")


@dataclass(frozen=True, eq=False)
class DatedQuery(Atom):
    """A row with one more cell, which a forecast takes as its date and other models pass over."""

    date: str = field(default="", repr=False)

    __hash__ = Atom.__hash__

    def __eq__(self, other: object) -> bool:
        return Atom(self.predicate, self.arguments) == other


def queries(file: File) -> Iterator[Query]:
    text = file.text()
    places: Sequence[int] | None = None  # The columns of rows, once the first has been seen.
    header: list[str] = []
    for match in re.finditer(r"(?m)^.*\S.*$", text):
        line, span = match[0], Span(file.name, text, *match.span())
        try:
            if plain := _PLAIN_FACT.fullmatch(line):  # Many times quicker than the parser.
                relation, *ends = (name.strip("'") for name in plain.groups())
                yield Atom(relation, tuple(ends), span)
            elif _is_comment(line):
                continue
            elif _PROGRAM.match(line):
                yield _program(line, span)
            elif any(cells := _cells(line, span)) and cells != header:
                if places is None and FACTS.recognises(cells) and "?" not in cells:
                    header, places = cells, FACTS.pick(cells, f"{file.name}:{span.line}")
                else:
                    places = places or range(len(FACTS))
                    yield _row(cells, places, len(header), span)
        except MollifierError as error:
            yield error


def _is_comment(line: str) -> bool:
    line = line.lstrip()
    is_alone = line.startswith("#") and not re.search("[\t,;]", line)
    return is_alone or line.startswith(("%", "sep=")) or bool(re.match(COMMENT, line))


def _program(line: str, span: Span) -> Atom | str:
    """An atom, or the text of a rule or of several goals, which the model parses."""
    if _CONNECTIVE.search(_QUOTED.sub("", line)):
        return line.strip()
    try:
        return replace(parse_query(line), span=span)
    except SourceError as error:
        start, end = span.start + error.span.start, span.start + error.span.end
        raise SourceError(error.problem, span._replace(start=start, end=end), error.hint) from None


def _cells(line: str, span: Span) -> list[str]:
    """A row's cells, between tabs or whichever other separator gives enough."""
    if "\t" in line:
        return [unquoted(cell.strip(PADDING)) for cell in line.split("\t")]
    ways, problem = [], None
    for separator in ",;| ":
        try:
            cells = next(
                csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
            )
        except csv.Error as error:
            problem = error
            continue
        ways.append([cell.strip(PADDING) for cell in cells])
        if len(cells) == len(FACTS) and (
            separator != " " or max(map(len, ways[:-1]), default=1) < 2
        ):
            return ways[-1]
    if not ways:
        hint = 'Close it with ", and write "" for a quote inside it.'
        raise SourceError(f"a quoted cell does not end properly ({problem})", span, hint)
    return max(ways[:3], key=len)


def _row(cells: list[str], places: Sequence[int], width: int, span: Span) -> Atom:
    picked = [cells[place] for place in places if place < len(cells) and cells[place]]
    is_tabbed = span.text.find("\t", span.start, span.end) >= 0
    extra = "".join(cells[max(width, len(FACTS)) :])
    is_long = not (is_tabbed or re.fullmatch(r"[\d.+:/TZ -]*", extra))  # A label, weight or date.
    if len(picked) < len(FACTS) or is_long:
        hint = f"Give a {FACTS}, with ? for what is asked, or an atom such as parent(ann, X)."
        raise SourceError(f"found {listed(cells)}", span, hint)
    subject, relation, object_ = picked
    unknowns = map(Variable, "XY")
    ends = (next(unknowns) if end == "?" else end for end in (subject, object_))
    others = [cell for place, cell in enumerate(cells) if cell and place not in places]
    if others:
        return DatedQuery(relation, tuple(ends), span, others[0])
    return Atom(relation, tuple(ends), span)
