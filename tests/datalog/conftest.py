import random

import pytest

from mollifier import datalog


def make_world(seed, prefix="", people=120):
    """People, towns and countries, where nationality follows from a person's town."""
    rng = random.Random(seed)
    country_of = {f"{prefix}town{n}": f"{prefix}land{n % 6}" for n in range(24)}
    facts = [(town, "in", country) for town, country in country_of.items()]
    for n in range(people):
        person, town = f"{prefix}p{n}", rng.choice(sorted(country_of))
        facts += [(person, "livesIn", town), (person, "citizenOf", country_of[town])]
        facts += [(person, "knows", f"{prefix}p{rng.randrange(people)}")]
    missing = [fact for fact in facts if fact[1] == "citizenOf"][:12]
    return sorted(set(facts) - set(missing)), missing


@pytest.fixture(scope="session")
def world():
    """Makes (stored facts, missing facts)."""
    return make_world


@pytest.fixture(scope="session")
def model(world):
    return datalog.train(world(0)[0], threads=1)


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "world.mollifier"
    model.save(path)
    return path


@pytest.fixture
def table(tmp_path):
    """Writes rows as a tab-separated file."""

    def write(rows, name="facts.tsv"):
        path = tmp_path / name
        path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")
        return path

    return write


@pytest.fixture(scope="session")
def family():
    """Makes (facts, years of birth): lines of mothers, each about 28 when a child is born."""

    def make(seed, people=300):
        rng = random.Random(seed)
        facts, born = [], {f"p{n}": rng.uniform(1500, 1800) for n in range(12)}
        for n in range(12, people):
            mother = f"p{n - 12 if n < 24 else rng.randrange(n // 3, n)}"
            facts.append((f"p{n}", "mother", mother))
            born[f"p{n}"] = born[mother] + rng.gauss(28, 4)
        return facts, born

    return make


@pytest.fixture(scope="session")
def edits_for():
    """Makes the edits that put one given value into each empty cell of some columns."""
    import numpy as np
    import polars as pl

    from mollifier.datalog._filling import changes

    def make(facts, copies, values):
        edits = []
        for table in facts.tables:
            for column in (each for each in table.columns if each.relation in values):
                rows, value = column.cells.is_null().arg_true().to_numpy(), values[column.relation]
                for locked, _ in list(copies.locked(table, column, (every := rows))):
                    rows = np.setdiff1d(rows, every[locked])
                if column.type in changes.MEASURED:
                    numbers = np.full(len(rows), value)
                    edit = changes.estimates(table, column, rows, numbers, facts.tables)
                else:
                    entities = pl.Series([value] * len(rows), dtype=pl.String)
                    edit = changes.choices(table, column, rows, entities, facts.tables)
                edits.append(edit.where(~changes.contradicts(edit)))
        return changes.by_place(edits)

    return make


@pytest.fixture(scope="session")
def write_copy(edits_for):
    """Writes a copy of a source with those edits, and gives its path."""
    from mollifier.datalog._filling.writers.copies import Copies

    def write(source, out, values, force=False, **reading):
        facts = datalog.read(source, **reading)
        copies = Copies(facts.tables, [source], reading.get("encoding"))
        copies.write(edits_for(facts, copies, values), out, force)
        return out

    return write
