"""Negation, `;`, comparison, arithmetic and aggregates, judged by the reference and SWI-Prolog."""

import json
import random
import shutil
import subprocess

import pytest

from mollifier.datalog import Program
from mollifier.datalog._exact import TooManyFacts, reference
from mollifier.datalog._language.parser import parse_program, parse_question
from mollifier.datalog._language.syntax import Rule, Variable, quoted
from mollifier.errors import SourceError

STRATA = [[("e", 2), ("u", 1)], [("p", 2), ("r", 1)], [("q", 2), ("z", 0)], [("s", 2), ("t", 1)]]
OPERATORS = ["+", "-", "*", "+", "-"]
DIVISIONS = [" // 2", " mod 3", " rem 3", " div 2", " mod -2", ""]
COMPARISONS = ["<", "=<", ">", ">=", "=:=", "=\\=", "\\=", "==", "\\==", "@<", "@>="]


class Writer:
    """Random rules, with each goal after those that it needs, so that Prolog means the same."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.locals = 0

    def atom(self, predicates, terms):
        name, arity = self.chance.choice(predicates)
        picked = [str(self.chance.choice(terms)) for _ in range(arity)]
        return f"{name}({', '.join(picked)})" if arity else name, [t for t in picked if t[0] > "9"]

    def expression(self, bound):
        pick = self.chance.choice
        one, other = pick(bound), pick([*bound, "1", "(-2)"])
        sums = [f"({one}{pick(OPERATORS)}{other})", f"max({one}, {other})", f"abs({one}-2)"]
        return pick(sums) + pick(DIVISIONS)

    def condition(self, lower, bound):
        pick, new = self.chance.choice, f"N{len(bound)}"
        self.locals += 1
        local = f"L{self.locals}"
        inner, used = self.atom(lower, [*bound, local, local, 1])
        if local in used and self.chance.random() < 0.5:
            inner = f"({inner}, {local} {pick(COMPARISONS)} {pick(bound)})"
        function = f"{pick(['sum', 'min', 'max'])}({local})" if local in used else "count"
        other = self.atom(lower, bound)[0]
        return pick(
            [
                (f"\\+ {inner}", []),
                (f"\\+ ({inner} ; \\+ {other})", []),
                (f"({other} ; {pick(bound)} {pick(COMPARISONS)} 2)", []),
                (f"{self.expression(bound)} {pick(COMPARISONS[:6])} {pick(bound)}", []),
                (f"{new} is {self.expression(bound)}, abs({new}) < 5", [new]),
                (f"({new} = {pick(bound)} ; {new} = 3)", [new]),
                # Given its result, SWI-Prolog's max of no solutions succeeds.
                (f"aggregate_all({function}, {inner}, M{local}), {new} = M{local}", [new]),
                (f"aggregate_all(count, ({inner} ; {other}), {new})", [new]),
            ]
        )

    def rule(self, level):
        lower = [predicate for stratum in STRATA[:level] for predicate in stratum]
        goals, bound = [], []
        while not bound or (len(goals) < 2 and self.chance.random() < 0.5):
            goal, names = self.atom(lower + STRATA[level], [*"XYZXYZ", 2])
            goals, bound = [*goals, goal], bound + names
        for _ in range(self.chance.randint(0, 2)):
            goal, names = self.condition(lower, bound)
            goals, bound = [*goals, goal], bound + names * 2
        return f"{self.atom(STRATA[level], bound)[0]} :- {', '.join(goals)}.\n"

    def strata(self):
        facts = {self.atom([*STRATA[0], ("e", 2), ("p", 2)], range(-1, 4))[0] for _ in range(14)}
        rules = ("".join(self.rule(level) for _ in range(3)) for level in (1, 2, 3))
        return ["".join(f"{fact}.\n" for fact in sorted(facts)), *rules]


QUERIES = {"p(1, A)": "A", "q(A, B)": "AB", "s(A, 2)": "A", "s(A, B)": "AB", "t(A), \\+ r(A)": "A"}


def ours(program, query):
    return sorted([int(value) for value in each.values()] for each in program.ask(query))


def test_random_programs_agree_with_the_reference_in_any_order_and_have_proofs():
    found = 0
    for seed in range(40):
        strata = [quickly(text) for text in Writer(seed).strata()]
        facts, chance = reference.consequences(*strata), random.Random(seed)
        rules = (Rule(r.head, chance.sample(r.body, len(r.body))) for s in strata for r in s)
        program = Program("".join(f"{rule}.\n" for rule in rules))
        for query, names in QUERIES.items():
            solutions = reference.solutions(parse_question(query).goals, facts, {})
            expected = sorted([int(each[Variable(name)]) for name in names] for each in solutions)
            assert ours(program, query) == expected, (seed, query)
            for solution in program.ask(query, proofs=True):
                found += 1
                for step in solution.proofs[0].steps():
                    assert list(reference.solutions([step.goal], facts, {}))
    assert found > 150


def quickly(text):
    return [rule for line in text.splitlines() for rule in parse_program(f"{line[:-1]} ", "test")]


@pytest.mark.skipif(not shutil.which("swipl"), reason="SWI-Prolog is not installed")
def test_random_programs_agree_with_tabled_prolog(tmp_path):
    texts = ["".join(Writer(seed).strata()) for seed in range(1000, 1060)]
    every = [predicate for stratum in STRATA for predicate in stratum]
    never = "".join(f"{n}({', '.join('_' * a)}) :- fail.\n".replace("()", "") for n, a in every)
    script = [":- use_module(library(http/json))."]
    for number, text in enumerate(texts):
        (path := tmp_path / f"m{number}.pl").write_text(
            f":- module(m{number}, []).\n:- style_check(-singleton), style_check(-discontiguous).\n"
            f":- table {', '.join(f'{name}/{arity}' for name, arity in every)}.\n{never}{text}"
        )
        script.append(f":- use_module({quoted(str(path))}).")
        script += [
            f":- findall([{', '.join(names)}], m{number}:({query}), All), sort(All, Set), "
            "json_write(current_output, Set, [width(0)]), nl."
            for query, names in QUERIES.items()
        ]
    (tmp_path / "main.pl").write_text("\n".join(script) + "\n")
    command = ["swipl", "-q", "-g", "halt", tmp_path / "main.pl"]
    lines = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.splitlines()
    answers = [ours(program, query) for program in map(Program, texts) for query in QUERIES]
    assert answers == list(map(json.loads, lines))
    assert sum(map(bool, answers)) > len(answers) / 3


@pytest.mark.parametrize(
    ("query", "values"),
    [
        ("X is 7 / 2", ["3.5"]),
        ("X is 8/2 + 2**3 - -7 // 2", ["15"]),
        ("X is round(-2.5) + floor(sqrt(10)) + 0x10", ["16"]),
        ("succ(X, 4), plus(X, Y, 5), integer(Y), \\+ succ(_Z, 0), \\+ atom(X)", ["3"]),
        ("price(_, P), X is P * 2, X > 10", ["14"]),
        ("aggregate_all(sum(P), price(_, P), X)", ["9.5"]),
        ("aggregate_all(max(D), day(D), X)", ["2021-01-05"]),
        ("aggregate_all(min(P), price(none, P), X)", []),
        ("between(9, 11, X), \\+ X =:= 10", ["11", "9"]),
        ("price(X, _), X \\= guinea-bissau", ["/a/b"]),
        ("price(X, _), not(rain), dif(X, /a/b)", ["guinea-bissau"]),
        ("cheap(X) :- price(X, P), \\+ (price(_, Q), Q < P)", ["/a/b"]),
        ("X = stranger, \\+ fail", ["stranger"]),
    ],
)
def test_a_query_may_compute(query, values, caplog):
    facts = "price(guinea-bissau, 007). price(/a/b, 2.50). day(2020-11-30). day(2021-01-05)."
    assert [each["X"] for each in Program(facts).ask(query)] == values
    assert not caplog.messages


def test_a_program_keeps_its_own_predicates_of_built_in_names():
    program = Program(
        "between(a, b, c). not(d). is(e, f). p(X, Y, Z) :- between(X, _, _), not(Y), is(Z, f)."
    )
    assert program.ask("p(X, Y, Z)") == [{"X": "a", "Y": "d", "Z": "e"}]


def test_a_value_with_no_result_is_skipped_with_one_warning(caplog):
    program = Program("n(0). n(2). n(two). n('N/A').\nhalf(Y) :- n(X), Y is 1 / X.")
    assert program.ask("half(Y)") == [{"Y": "0.5"}]
    assert caplog.messages == ["program:2: `Y is 1 / X` skips some values: division by zero."]


@pytest.mark.parametrize(
    ("text", "marked", "says"),
    [
        ("likes(Ann, bob).", "Ann", "quote it: 'Ann'"),
        ("p(_) :- q(_).", "_", "unsafe rule"),
        ("p(X) :- \\+ q(X).", "X", "outside the negation"),
        ("p(X) :- q(X), Y > 3.", "Y", "no goal gives Y a value"),
        ("p(X) :- q(X), X is Y + 1, Y is X - Z.", "Y", "between(0, 9, Y)"),
        ("p(X) :- q(X) ; q(_).", "X", "Each side of `;`"),
        ("p(X, N) :- aggregate_all(count, e(X, _), N).", "X", "To group by it"),
        ("p(N) :- aggregate_all(sum(X), q(_), N).", "X", "no goal gives X"),
        ("p(X) :- q(X), \\+ p(X).", "\\+ p(X)", "p/1 denies itself"),
        ("p :- \\+ r. r :- s. s :- p.", "\\+ r", "denies r/0, which depends on it"),
        ("p(N) :- aggregate_all(count, p(_), N).", "aggregate_all(count, p(_), N)", "stratified"),
        ("p :- " + ", ".join(["(a ; b)"] * 13), "a ; b", "limit of 4,096 cases"),
    ],
)
def test_a_program_with_no_meaning_is_underlined(text, marked, says):
    with pytest.raises(SourceError) as caught:
        Program(text)
    assert text[caught.value.span.start : caught.value.span.end] == marked
    assert says in str(caught.value)


@pytest.mark.parametrize(
    "rule", ["Y is X + 1", "(Y is 2 * X ; Y is 2 * X + 1)", "between(1, 1000000000000, Y)"]
)
def test_counting_for_ever_meets_a_limit(rule):
    with pytest.raises(TooManyFacts, match=r"(?s)program:1:.*limit.*\^\^.*X < 100"):
        Program(f"n(2). n(Y) :- n(X), {rule}.").ask("n(X)", max_facts=10_000)


@pytest.mark.parametrize("rule", ["Y is X * X", "Y is X ** X ** X", "Y is X * 1.0e200"])
def test_a_number_that_grows_for_ever_meets_a_limit(rule):
    with pytest.raises(SourceError, match="4,000 digits"):
        Program(f"n(2). n(Y) :- n(X), {rule}.").ask("n(X)")


@pytest.mark.parametrize(
    ("rule", "query"),
    [
        ("edge(X, Z), path(Z, Y)", "path(n0, Y)"),
        ("edge(X, Z), Z \\= far, path(Z, Y)", "path(n0, Y)"),
        ("edge(X, Z), path(Z, Y)", "start(X), path(X, Y)"),
        ("path(X, Z), edge(Z, Y)", "path(X, n999)"),
    ],
)
def test_a_tail_recursion_derives_no_path_from_elsewhere(rule, query):
    edges = "".join(f"edge(n{i}, n{i + 1}). " for i in range(999))
    program = Program(f"{edges} start(n0). path(X, Y) :- edge(X, Y). path(X, Y) :- {rule}.")
    assert len(program.ask(query, max_facts=2000)) == 999
