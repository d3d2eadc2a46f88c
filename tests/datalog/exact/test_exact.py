"""The exact solver against its reference, against SWI-Prolog, and at its limits."""

import itertools
import json
import random
import shutil
import subprocess

import pytest

from mollifier.datalog import Program
from mollifier.datalog._exact import (
    TooManyFacts,
    closure,
    reference,
    solver,
)
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._inference import counting_reference
from mollifier.datalog._inference.chains import as_chain
from mollifier.datalog._inference.rule_counts import count, example
from mollifier.datalog._language.parser import parse_query, parse_question, parse_rules
from mollifier.datalog._language.syntax import Atom, Rule, Variable, quoted
from mollifier.datalog._reading import read
from mollifier.errors import MollifierError

needs_prolog = pytest.mark.skipif(not shutil.which("swipl"), reason="SWI-Prolog is not installed")

CONSTANTS = ["a", "b", "c", "D e"]
PREDICATES = [
    ("e", 2),
    ("f", 2),
    ("u", 1),
    ("t", 3),
    ("p", 2),
    ("q", 2),
    ("r", 1),
    ("p", 3),
    ("z", 0),
]
LEFT = "path(X, Y) :- edge(X, Y). path(X, Y) :- path(X, Z), edge(Z, Y)."
RIGHT = "path(X, Y) :- edge(X, Y). path(X, Y) :- edge(X, Z), path(Z, Y)."
DOUBLE = "path(X, Y) :- edge(X, Y). path(X, Y) :- path(X, Z), path(Z, Y)."


def random_atom(chance, predicates, terms):
    name, arity = chance.choice(predicates)
    return str(Atom(name, tuple(chance.choice(terms) for _ in range(arity))))


def random_goals(chance, most):
    terms = [*map(Variable, "XYZW" * 3 + "_"), *chance.sample(CONSTANTS, 2)]
    return ", ".join(random_atom(chance, PREDICATES, terms) for _ in range(chance.randint(1, most)))


def named_variables(goals):
    found = (
        each
        for atom in parse_question(goals).goals
        for each in atom.variables()
        if not each.anonymous
    )
    return list(dict.fromkeys(found))


def random_case(seed):
    """A program with every feature of the language, and queries for it."""
    chance = random.Random(seed)
    clauses = [random_atom(chance, PREDICATES[:5], CONSTANTS) for _ in range(chance.randint(8, 24))]
    for _ in range(chance.randint(4, 12)):
        body = random_goals(chance, 3)
        head = random_atom(chance, PREDICATES[4:], [*named_variables(body) * 3, "a"])
        clauses.append(f"{head} :- {body}")
    chance.shuffle(clauses)
    return "".join(f"{each}.\n" for each in clauses), [
        random_goals(chance, n) for n in [1] * 6 + [2]
    ]


def chain(length):
    return "".join(f"edge(n{i}, n{i + 1}).\n" for i in range(length))


def values(solutions):
    return [list(solution.values()) for solution in solutions]


def assert_sound(proof, rules):
    for step in proof.steps():
        if step.rule is None:
            assert step.fact == step.goal
            assert Rule(step.goal) in rules
            continue
        assert step.rule in rules
        bindings = reference.unify(step.rule.head, step.goal, {})
        for goal, premise in zip(step.rule.body, step.premises, strict=True):
            bindings = reference.unify(goal, premise.goal, bindings)
            assert bindings is not None


@pytest.mark.parametrize("batch", [solver._BATCH, 2])
def test_random_programs_agree_with_the_reference_and_have_sound_proofs(batch, monkeypatch):
    monkeypatch.setattr(solver, "_BATCH", batch)
    by_rule = 0
    for seed in range(batch, batch + 150):
        text, queries = random_case(seed)
        rules = parse_rules(text, "random")
        program, facts = Program(text), reference.consequences(rules)
        for query in queries:
            goals, variables = parse_question(query).goals, named_variables(query)
            found = reference.solutions(goals, facts, {})
            expected = sorted({tuple(each[name] for name in variables) for each in found})
            solutions = program.ask(query, proofs=True)
            assert values(solutions) == list(map(list, expected)), (text, query)
            for solution in solutions:
                bindings = {Variable(name): value for name, value in solution.items()}
                for goal, proof in zip(goals, solution.proofs, strict=True):
                    assert reference.unify(goal, proof.goal, bindings) is not None
                    assert_sound(proof, rules)
                    by_rule += proof.rule is not None
    assert by_rule > 200


@needs_prolog
def test_random_programs_agree_with_tabled_prolog(tmp_path):
    cases = [random_case(seed) for seed in range(1000, 1150)]
    indicators = ", ".join(f"{name}/{arity}" for name, arity in PREDICATES)
    never = [Atom(name, (Variable("_"),) * arity) for name, arity in PREDICATES]
    script = [":- use_module(library(http/json))."]
    for number, (text, queries) in enumerate(cases):
        path = tmp_path / f"m{number}.pl"
        path.write_text(
            f":- module(m{number}, []).\n:- style_check(-singleton), style_check(-discontiguous).\n"
            f":- table {indicators}.\n{''.join(f'{atom} :- fail. ' for atom in never)}\n{text}"
        )
        script.append(f":- use_module({quoted(str(path))}).")
        for query in queries:
            wanted = ", ".join(map(str, named_variables(query)))
            script.append(
                f":- findall([{wanted}], m{number}:({query}), All), sort(All, Set), "
                "json_write(current_output, Set, [width(0)]), nl."
            )
    (tmp_path / "main.pl").write_text("\n".join(script) + "\n")
    command = ["swipl", "-q", "-g", "halt", tmp_path / "main.pl"]
    lines = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.splitlines()
    ours = [values(Program(text).ask(query)) for text, queries in cases for query in queries]
    assert ours == list(map(json.loads, lines))
    assert sum(map(bool, ours)) > len(ours) / 3


@pytest.mark.parametrize("rules", [LEFT, RIGHT, DOUBLE])
def test_recursion_over_a_cycle_ends(rules):
    program = Program(chain(9) + "edge(n9, n0). edge(out, n0)." + rules)
    assert len(program.ask("path(X, Y)")) == 110
    assert len(program.ask("path(X, X)")) == 10
    assert program.ask("path(out, n4)") == [{}]
    assert program.ask("path(n4, out)") == []
    assert program.ask("path(nobody, X)") == []


@pytest.mark.parametrize("rules", [LEFT, RIGHT])
def test_a_derivation_thousands_of_levels_deep_is_found_printed_and_compared(rules):
    program = Program(chain(3000) + rules)
    (proof,) = program.ask("path(n0, n3000)", proofs=True, max_facts=20_000)[0].proofs
    (again,) = program.ask("path(n0, n3000)", proofs=True)[0].proofs
    assert len(proof.steps()) == 6000
    assert proof == again
    assert len({proof, again}) == 1
    assert "path(n0, n3000)" in repr(proof)
    assert str(proof).count("[fact]") == 3000
    assert max(map(len, str(proof).splitlines())) < 120


def test_a_proof_whose_tree_doubles_at_each_level_stays_small():
    program = Program("p0." + "".join(f" p{i + 1} :- p{i}, p{i}." for i in range(200)))
    (proof,) = program.ask("p200", proofs=True)[0].proofs
    assert len(proof.steps()) == 201
    assert len(str(proof).splitlines()) < 1000


def test_a_long_body_does_not_enumerate_its_paths():
    edges = "".join(f"e(n{i}, n{j}). " for i in range(8) for j in range(8))
    body = ", ".join(f"e(V{i}, V{i + 1})" for i in range(254))
    program = Program(f"{edges} e(n7, end). last(end). far(V0) :- {body}, last(V254).")
    assert len(program.ask("far(X)")) == 8
    assert len(program.ask("far(n0)", proofs=True)[0].proofs[0].premises) == 255


def test_a_query_derives_only_what_it_needs():
    program = Program(chain(2000) + LEFT + " start(n1990). seen(Y) :- start(X), path(X, Y).")
    assert len(program.ask("path(n0, X)", max_facts=2001)) == 2000
    assert len(program.ask("seen(X)", max_facts=30)) == 10
    with pytest.raises(
        TooManyFacts, match=r"program:2001: the rule for path/2 .* 5,000 .*--max-facts"
    ):
        program.ask("path(X, Y)", max_facts=5000)


def test_the_limit_allows_exactly_as_many_facts_as_it_says():
    program = Program(chain(4) + LEFT)
    assert len(program.ask("path(X, Y)", max_facts=10)) == 10
    with pytest.raises(TooManyFacts):
        program.ask("path(X, Y)", max_facts=9)


def test_a_query_that_is_a_product_is_limited_too():
    with pytest.raises(TooManyFacts, match="the query goes past"):
        Program(chain(50)).ask("edge(A, _), edge(B, _), edge(C, _)", max_facts=1000)


def test_a_misspelt_predicate_is_false_and_gets_a_warning(caplog):
    assert Program("parent(a, b).\nkin(X, Y) :- parnet(X, Y).").ask("kin(a)") == []
    assert caplog.messages == [
        "program:2: parnet/2 has no facts or rules. Did you mean parent/2?",
        "query:1: kin/1 has no facts or rules. Did you mean kin/2?",
    ]


def test_a_path_is_not_taken_for_a_program(tmp_path):
    for path in ("family.pl", tmp_path):
        with pytest.raises(MollifierError, match="from_file"):
            Program(path)


def as_atoms(facts):
    return {Atom(r, (s,) if r in facts.unary else (s, o)) for s, r, o in facts}


def random_graph(seed):
    chance = random.Random(seed)
    rows = [(chance.choice(CONSTANTS), r, chance.choice(CONSTANTS)) for r in "efp" * 5]
    facts = Facts.of([*rows, *((name, "u", name) for name in CONSTANTS[seed % 3 :])])
    return Facts(facts.entities, facts.relations, facts.triples, unary=frozenset("u"))


GRAPH_RULES = parse_rules(
    """p(X, Y) :- e(X, Z), p(Z, Y).  p(X, X) :- u(X), f(X, _).  q(X, a) :- f(X, Y), e(X, Y).
    u(Y) :- e(b, Y).  f(X, Y) :- u(X), u(Y), e(X, Z), e(Y, Z).  e(a, b).  p(X, Y) :- none(X, Y).""",
    "rules",
)


@pytest.mark.parametrize("seed", range(10))
def test_closure_and_count_over_a_table_agree_with_the_reference(seed):
    facts = random_graph(seed)
    stored = as_atoms(facts)
    rules = [*GRAPH_RULES, *map(Rule, stored)]
    expected, closed = reference.consequences(rules), closure(GRAPH_RULES, facts)
    for predicate in ["e", "f", "p", "q", "u", "none"]:
        pairs = [
            tuple(facts.entities[n] for n in pair)
            for pair in zip(*closed.pairs(predicate), strict=True)
        ]
        wanted = [(a.arguments[0], a.arguments[-1]) for a in expected if a.predicate == predicate]
        assert pairs == sorted(wanted)
    for atom in expected:
        assert closed.derivation(atom).goal == atom
        assert_sound(closed.derivation(atom), rules)
    with pytest.raises(KeyError):
        closed.derivation(parse_query("none(a, a)"))
    for rule in [*GRAPH_RULES, *parse_rules("p(X, stranger) :- u(X).", "rule")]:
        predicted = counting_reference.conclusions(rule, stored)
        assert count(rule, facts) == (len(predicted), len(predicted & stored))


def test_counting_by_matrices_agrees_with_the_reference_or_is_refused():
    chance, chains, refused = random.Random(0), 0, 0
    for seed in range(200):
        facts, ends = random_graph(seed), ["X", *chance.choices("ABCDEY", k=seed % 4), "Y"]
        pairs = [chance.sample(pair, 2) for pair in itertools.pairwise(ends)]
        body = [f"{chance.choice('eeffppu')}({', '.join(pair)})" for pair in pairs]
        (rule,) = parse_rules(f"p(X, Y) :- {', '.join(chance.sample(body, len(body)))}", "rule")
        predicted = counting_reference.conclusions(rule, stored := as_atoms(facts))
        chains += as_chain(rule) is not None
        assert count(rule, facts, limit=16 if as_chain(rule) else 999) == (
            len(predicted),
            len(predicted & stored),
        )
        if len(predicted) > 3 and len(body) > 1:
            refused += 1
            with pytest.raises(TooManyFacts):
                count(rule, facts, limit=3)
    assert 100 < chains < 190
    assert refused > 20


def test_a_closure_can_stop_after_some_rounds():
    facts, rules = Facts.of((f"n{i}", "edge", f"n{i + 1}") for i in range(5)), parse_rules(LEFT, "")
    sizes = [len(closure(rules, facts, rounds=n).pairs("path")[0]) for n in (0, 1, 2, None)]
    assert sizes == [0, 5, 9, 15]


def test_an_example_is_a_stored_fact_that_follows_from_others():
    facts = Facts.of([("a", "r", "a"), ("a", "s", "b"), ("b", "r", "c"), ("c", "r", "b")])
    symmetry, baseless = parse_rules("r(X, Y) :- r(Y, X). s(X, Y) :- r(X, Y).", "rules")
    found = example(symmetry, facts)
    assert [str(step.goal) for step in found.steps()] == ["r(c, b)", "r(b, c)"]
    assert example(baseless, facts) is None


def test_the_given_rules_of_fb122_derive_most_of_its_second_test_set(shared):
    folder = shared / "data" / "fb122"
    facts = read(folder / "train.tsv")
    closed = closure(parse_rules((folder / "rules.pl").read_text(), "rules"), facts)
    derived = {
        (facts.entities[s], relation, facts.entities[o])
        for relation in facts.relations
        for s, o in zip(*closed.pairs(relation), strict=True)
    }
    test = set(read(folder / "test-II.tsv"))
    assert len(test & derived) > 0.95 * len(test)
