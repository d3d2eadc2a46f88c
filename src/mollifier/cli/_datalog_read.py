"""`mollifier datalog read`."""

import argparse
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mollifier._runtime import outputs
from mollifier.cli._common import (
    Commands,
    add_command,
    add_out,
    check_out,
    say,
    say_json,
    say_table,
)
from mollifier.cli._datalog_time import dating_lines
from mollifier.cli._sources import add_source_options, has_extras, read_sources, source
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    from mollifier.datalog import Facts

_SHOWN = 20  # Relations that get a sample fact.
_WIDEST = 48  # Characters of a name in a sample.


def add_commands(commands: Commands) -> None:
    read = add_command(commands, "read", _read)
    holds = "tables, graphs, RDF, Datalog facts, a database or a folder"
    read.add_argument("sources", nargs="*", type=source, metavar="SOURCE", help=holds)
    add_out(read, "F", "write .tsv, .csv, .jsonl or .parquet")
    add_source_options(read)


def _read(options: argparse.Namespace) -> None:
    """Show how sources are understood, and convert them."""
    from mollifier.datalog._reading.writing import writer_for

    if not options.sources and not has_extras(options):
        raise MollifierError("there is nothing to read. Name a file, a folder or a database.")
    if options.out:
        write = writer_for(options.out)
        check_out(options, outputs.FACTS)
    facts = read_sources(options, *options.sources)
    if options.out:
        write(facts)
    counts = {
        "facts": len(facts),
        "negatives": len(facts.negatives),
        "entities": len(facts.entities),
        "relations": len(facts.relations),
        "labels": len(facts.labels),
        "texts": len(facts.texts),
        "values": sum(len(attribute.of) for attribute in facts.values.values()),
    }
    if options.json:
        sources = [{"source": name, "reading": reading} for name, reading in facts.sources]
        say_json(counts | {"sources": sources, "dating": dating_lines(facts)})
        return
    for name, reading in facts.sources:
        say(f"{name}\n{textwrap.indent(reading, '  ')}\n")
    if dating := dating_lines(facts):
        say("\n".join(dating) + "\n")
    if len(facts):
        say_table(["facts", "relation", "sample subject", "sample object"], _samples(facts))
        say()
    say(", ".join(f"{what}: {n:,}" for what, n in counts.items() if n or what == "facts"))
    if options.out:
        say(f"Wrote the facts{' and negatives' * bool(facts.negatives)} to {options.out}.")


def _samples(facts: "Facts") -> Iterator[list[str]]:
    """For each of the commonest relations, how many facts it has, and the middle one."""
    import numpy as np

    def shown(name: str) -> str:
        label = facts.labels.get(name, name)
        text = name if label == name else f"{label} ({name})"
        return (
            text if len(text) <= _WIDEST else f"{text[: _WIDEST // 2]}…{text[1 - _WIDEST // 2 :]}"
        )

    counts = np.bincount(facts.triples[:, 1])
    for relation in np.argsort(-counts, kind="stable")[:_SHOWN]:
        subject, _, object_ = facts.triples[facts.triples[:, 1] == relation][counts[relation] // 2]
        names = (facts.relations[relation], facts.entities[subject], facts.entities[object_])
        yield [f"{counts[relation]:,}", *map(shown, names)]
    if len(counts) > _SHOWN:
        yield ["…", f"and {len(counts) - _SHOWN:,} more", "", ""]
