"""Search beside gradient descent, and order rules, as `train` gives them."""

import itertools
import random

import pytest
import torch

from mollifier import MollifierError, forth
from mollifier.forth._search import symbolic
from mollifier.reproduce._forth import bundled

ONLY = forth.Settings(search="only")
AUTOMATON = """
    0 SWAP 0 ?DO { step: observe D0 D-1 -> choose 0 1 2 3 4 5 } NIP NIP LOOP
    { observe D0 -> choose 0 1 } NIP
"""


def parity(words):
    return [([*word, len(word)], [int(sum(word) % 2 == 1)]) for word in words]


def all_words(longest):
    return [word for n in range(longest + 1) for word in itertools.product((0, 1), repeat=n)]


def long_words(count=30):
    return [random.Random(n).choices((0, 1), k=30 + n) for n in range(count)]


def sorted_lists(count, length, values, seed=0):
    chance = random.Random(seed)
    lists = [chance.choices(values, k=length) for _ in range(count)]
    return [([*items, length], sorted(items)) for items in lists]


def test_search_solves_an_automaton_and_the_result_is_an_ordinary_model(tmp_path):
    sketch, test = forth.Sketch(AUTOMATON), parity(long_words())
    words = [word for word in all_words(6) if len(word) != 1]
    examples = [([*w, len(w)], [sum(w) % 3 // 2 ^ len(w) % 2]) for w in words]
    assert forth.train(sketch, examples).solved_by == "search"
    training = forth.train(sketch, parity(all_words(6)), settings=ONLY)
    assert (training.stopped, training.solved_by) == ("solved", "search")
    step = forth.explain(sketch).slots[0]
    assert len(step.decisions) - len(step.unseen) == 2 * 2  # Two states are enough.
    sketch.save(tmp_path / "model")
    twin = forth.Sketch(AUTOMATON, width=sketch.values)
    twin.load_state_dict(sketch.state_dict())
    for model in (forth.Sketch.load(tmp_path / "model"), twin, forth.Program(forth.export(sketch))):
        assert forth.evaluate(model, test).exact == 1
    assert sketch([stack for stack, _ in test]).loss([wanted for _, wanted in test]) < 0.01


@pytest.mark.parametrize("seed", range(4))
def test_of_equally_small_tables_the_first_is_taken(seed):
    sketch = forth.Sketch("0 SWAP 0 DO { observe D0 D-1 -> choose 0 1 } NIP NIP LOOP")
    examples = parity(itertools.product((0, 1), repeat=4))  # XOR and its negation both fit these.
    forth.train(sketch, examples, settings=forth.Settings(search="only", seed=seed))
    assert sketch.run([1, 0, 0, 3]) == [1]


def test_a_conflict_is_named_and_the_best_model_is_saved(cli, write_examples, tmp_path):
    pairs = [*parity(all_words(5)), ([1, 0, 2], [0])]
    train = write_examples("train", [forth.Example(*pair) for pair in pairs])
    (tmp_path / "sketch").write_text(AUTOMATON)
    command = ["forth", "train", tmp_path / "sketch", "--train", train, "--out", tmp_path / "model"]
    result = cli(*command, "--search", "only", "--json").json
    assert (result["stopped"], result["solved_by"]) == ("impossible", None)
    assert [example["origin"] for example in result["conflict"]] == [f"{train}:6", f"{train}:64"]
    model = forth.Sketch.load(tmp_path / "model")
    assert forth.evaluate(model, parity(long_words())).exact == 1
    assert f"{train}:64: [1, 0, 2] -> [0]" in cli(*command, "--search", "only").out


def test_backjumping_takes_over_from_a_formula_that_is_too_large(monkeypatch):
    monkeypatch.setattr(symbolic, "_MOST_CASES", 2)
    sketch = forth.Sketch("{ static -> choose 2 3 5 7 } { static -> choose + - * } " * 2)
    assert forth.train(sketch, [([x], [7 * x - 3]) for x in range(5)], settings=ONLY).solved_by
    assert sketch.run([100]) == [697]


def test_the_network_guesses_the_entries_that_search_never_met():
    sketch = forth.Sketch("{ observe D0 D-1 -> choose 0 1 } NIP NIP")
    examples = [([a, b], [int(a + b > 9)]) for a in range(10) for b in range(10)]
    forth.train(sketch, examples[:88] + examples[89:], settings=ONLY)
    assert forth.evaluate(sketch, examples).exact == 1


def test_search_cannot_train_a_users_module():
    sketch = forth.Sketch("{ f: observe D0 -> choose 0 1 }", modules={"f": torch.nn.Linear(2, 2)})
    with pytest.raises(MollifierError, match="--search auto"):
        forth.train(sketch, [([1], [1, 1])], settings=ONLY)


@pytest.mark.parametrize(
    ("name", "values", "search"),
    [
        ("sort-compare", range(20), "off"),
        ("sort-compare", range(-(10**9), 10**9), "auto"),
        ("sort-permute", range(100), "auto"),
    ],
)
def test_sorting_learns_a_comparison_that_serves_any_numbers(
    name, values, search, gforth, tmp_path
):
    sketch = forth.Sketch(bundled(name))
    forth.train(sketch, sorted_lists(200, 4, values), settings=forth.Settings(search=search))
    sketch.save(tmp_path / "model")
    sketch, items = forth.Sketch.load(tmp_path / "model"), [5, -3, 10**12, 5, 42]
    assert "D0 < D-1" in str(forth.explain(sketch))
    assert "D0 < D-1" in (code := forth.export(sketch))
    assert sketch.run([*items, 5]) == gforth(code, [*items, 5]) == sorted(items)


def test_noisy_examples_train_by_gradient_and_still_give_the_comparison():
    examples = sorted_lists(60, 3, range(8))
    examples[:5] = [(stack, wanted[::-1]) for stack, wanted in examples[:5]]
    sketch = forth.Sketch(bundled("sort-compare"))
    training = forth.train(sketch, examples, settings=forth.Settings(restarts=0))
    assert training.stopped == "impossible"
    assert forth.explain(sketch).slots[0].rule == "SWAP if D0 < D-1 else NOP"


@pytest.mark.parametrize(
    ("slot", "function", "sizes", "rule"),
    [
        ("D0", lambda a: a >= 40, [100], "0 if D0 < 40 else 1"),
        ("D0", lambda a: a % 2, [12], None),
        ("D0 D-1", lambda a, b: a == b, [12, 12], "1 if D0 == D-1 else 0"),
        ("D0 D-1", lambda a, b: a > b or (a, b) == (2, 7), [10, 10], None),
    ],
)
def test_a_rule_is_kept_only_if_it_fits(slot, function, sizes, rule):
    sketch, stacks = (
        forth.Sketch(f"{{ observe {slot} -> tanh -> choose 0 1 }}"),
        itertools.product(*map(range, sizes)),
    )
    assert forth.train(sketch, [(s, [*s, int(function(*s))]) for s in stacks]).stopped == "solved"
    assert forth.explain(sketch).slots[0].rule == rule


def test_a_rule_may_depend_on_a_category():
    sketch, chance = (
        forth.Sketch("{ observe D0 D-1 D-2 -> permute D-1 D-2 } DROP"),
        random.Random(0),
    )
    stacks = [[*chance.sample(range(50), 2), chance.randrange(2)] for _ in range(40)]
    forth.train(sketch, [(stack, sorted(stack[:2], reverse=stack[2])) for stack in stacks])
    for model in (sketch, forth.Program(forth.export(sketch))):
        assert [model.run([700, 900, flag]) for flag in (0, 1)] == [[700, 900], [900, 700]]


def test_ones_own_loop_can_train_a_slot_away_from_its_rule():
    sketch = forth.Sketch(bundled("sort-compare"))
    forth.train(sketch, sorted_lists(30, 3, range(10)))
    optimiser = torch.optim.SGD(sketch.parameters(), lr=0.5)
    for _ in range(10):
        optimiser.zero_grad()
        sketch([2, 7, 2]).loss([[7, 2]]).backward()
        optimiser.step()
    assert (sketch.run([2, 7, 2]), forth.explain(sketch).slots[0].rule) == ([7, 2], None)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_searched_table_runs_softly_on_cuda():
    sketch = forth.Sketch("{ observe D0 D-1 -> choose 0 1 } NIP NIP")
    examples = [([a, b], [(a + b) % 2]) for a in range(4) for b in range(4)][1:]
    forth.train(sketch, examples, settings=ONLY, device="cuda")
    assert sketch([stack for stack, _ in examples]).loss([y for _, y in examples]) < 0.01
    wide = torch.full((2, 500), 0.002, device="cuda")
    assert forth.Sketch("+").cuda()([wide, wide]).loss([[0], [0]]).item() == pytest.approx(
        12.43, 0.01
    )
