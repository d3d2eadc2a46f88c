"""The exact solver over a table of facts, for the prover that learns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from mollifier.datalog._exact.conditions import TooManyFacts
from mollifier.datalog._exact.database import Database, Predicate
from mollifier.datalog._exact.demand import by_head
from mollifier.datalog._exact.derivations import Deriver
from mollifier.datalog._exact.rows import Relation
from mollifier.datalog._exact.solver import MAX_FACTS, Solver
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom, Rule, atoms_in, constants_in

if TYPE_CHECKING:
    import numpy as np

    from mollifier.datalog._graph.facts import Facts

_SUBJECTS = 50  # About so many are sampled to judge a rule.
_MOST_SAMPLED = 10_000  # Conclusions about those subjects.

# Hundreds of rules are counted over the same facts, and share their indexes.
_DATABASES: "WeakKeyDictionary[Facts, Database]" = WeakKeyDictionary()


class Closure:
    """Stored facts, and all that rules derive from them."""

    def __init__(
        self, rules: Sequence[Rule], database: Database, limit: int, rounds: int | None
    ) -> None:
        clauses = [database.clause(rule) for rule in rules]
        self._database = database
        self._solver = Solver(database, clauses, limit, rounds)
        self._deriver = Deriver(self._solver, by_head(clauses))

    def pairs(self, predicate: str) -> tuple["np.ndarray", "np.ndarray"]:
        """The entity numbers of a predicate's subjects and objects, sorted, stored ones included.

        As in `Facts`, a unary fact has its entity at both ends.
        """
        import numpy as np

        size = 1 << self._database.packing.bits
        unary, binary = (self._solver.relations[Predicate(predicate, n)].rows for n in (1, 2))
        rows = np.sort(np.array(binary or [row * (size + 1) for row in unary], np.int64))
        subjects, objects = np.divmod(rows, size)
        return subjects.astype(np.int32), objects.astype(np.int32)

    def derivation(self, atom: Atom) -> Derivation:
        """A shallowest proof of a ground atom that holds."""
        for found in self._deriver.derive((self._database.goal(atom),), {}):
            return found
        raise KeyError(f"{atom} does not hold")


def closure(
    rules: Sequence[Rule], facts: "Facts", *, limit: int = MAX_FACTS, rounds: int | None = None
) -> Closure:
    """Apply rules until nothing is new, or for so many `rounds`, or raise `TooManyFacts`.

    A constant that `facts` lacks is numbered after its entities.
    """
    return Closure(rules, database_of(facts, rules, facts.relations), limit, rounds)


def confidence(rule: Rule, facts: "Facts") -> float:
    """About what share of a rule's conclusions are stored, for subjects that have the relation."""
    database = database_of(facts, [rule])
    head, body, _ = database.clause(rule)
    solver = Solver(database, [], _MOST_SAMPLED)
    stored, bits = solver.relations[head.predicate], database.packing.bits
    subjects = {row >> bits for row in stored.rows[:: 1 + len(stored.rows) // _SUBJECTS]}
    try:
        rows = solver.matches(body, head.terms, head.variables[:1], subjects)
    except TooManyFacts:
        return 0.0
    return sum(map(stored.rounds.__contains__, rows)) / (len(rows) + 2)


def database_of(facts: "Facts", rules: Sequence[Rule], more: Sequence[str] = ()) -> Database:
    """A database with the constants and the relations of `rules`, and some `more` relations."""
    if facts not in _DATABASES:
        _DATABASES[facts] = Database(facts.entities)
    database = _DATABASES[facts]
    if strangers := [name for name in constants_in(rules) if name not in database.numbers]:
        database = Database([*facts.entities, *sorted(strangers)])
    named = {atom.predicate for atom in atoms_in(rules)}.union(more)
    for number, name in enumerate(facts.relations):
        predicate = Predicate(name, 1 if name in facts.unary else 2)
        if name in named and predicate not in database.stored:
            subjects, _, objects = facts.triples[facts.triples[:, 1] == number].T.astype("int64")
            rows = subjects << database.packing.bits | objects if predicate.arity == 2 else subjects
            database.stored[predicate] = Relation(rows.tolist())
    return database
