from mollifier.datalog._language.parser import parse_query, parse_rules
from mollifier.datalog._language.proofs import Derivation, Match, tree_lines


def stored(text):
    return Derivation(parse_query(text), fact=parse_query(text))


def test_a_tree_shows_rules_facts_matches_and_phrases_under_their_labels():
    (rule,) = parse_rules("in(X, Y) :- 'X borders Y'(Z, X), in(Z, Y).", "rule")
    shared = (parse_query("speaks(q2, french)"), parse_query("speaks(q3, french)"))
    alike = Derivation(
        parse_query("in(q2, africa)"),
        fact=parse_query("in(q3, africa)"),
        matches=(Match("q2", "q3", 0.814, shared),),
    )
    proof = Derivation(
        parse_query("in(q1, africa)"), rule=rule, premises=(stored("'X borders Y'(q2, q1)"), alike)
    )
    labels = {"q1": "Ghana", "q2": "Togo", "q3": "Benin"}
    assert tree_lines(proof, lambda symbol: labels.get(symbol, symbol)) == [
        "in(Ghana, africa)",
        "│  by the rule in(X, Y) :- “Z borders X”, in(Z, Y)",
        "├─ “Togo borders Ghana”  [fact]",
        "└─ in(Togo, africa)",
        "      by the fact in(Benin, africa)",
        "      where Togo resembles Benin (0.81), as in",
        "        speaks(Togo, french) and speaks(Benin, french)",
    ]


def test_a_goal_that_is_needed_twice_is_proved_once():
    lower, upper = parse_rules("q :- r. p :- q, q.", "rules")
    twice = Derivation(lower.head, rule=lower, premises=(stored("r"),))
    proof = Derivation(upper.head, rule=upper, premises=(twice, twice))
    assert tree_lines(proof)[-2:] == ["│  └─ r  [fact]", "└─ q  [proved above]"]
    assert [str(step.goal) for step in proof.steps()] == ["r", "q", "p"]
    assert proof != Derivation(upper.head, rule=upper, premises=(twice, stored("q")))


def test_a_label_stays_one_argument_on_one_line():
    assert tree_lines(stored("in(a, b)"), {"in": "in", "a": "Paris, TX", "b": "x\ny"}.get) == [
        "in('Paris, TX', x\\ny)  [fact]"
    ]
