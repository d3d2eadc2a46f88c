"""The exact machine, the dense reference and the fast engine must agree."""

import itertools
import math
from collections import Counter

import pytest
import torch
from hypothesis import given, settings, strategies as st

from mollifier import MollifierError, forth
from mollifier.errors import SourceError
from mollifier.forth._engine.cells import Soft
from mollifier.forth._engine.run import Run
from mollifier.forth._language.instructions import Halt

STACKS = st.lists(st.lists(st.integers(0, 6), min_size=3, max_size=3), min_size=1, max_size=4)
SWITCHES = st.fixed_dictionaries({"symbolic": st.booleans(), "interpolate": st.booleans()})
SLOTS = {
    "{ observe D0 D-1 -> choose NOP SWAP }": (2, 0),
    "{ observe D0 -> tanh -> linear 3 -> choose 0 2 5 }": (1, 1),
    "{ static -> choose MIN MAX NIP }": (2, -1),
    "{ observe D-1 V -> linear 4 -> sigmoid -> manipulate D0 V }": (2, 0),
    ">R { observe R0 D0 -> permute D-1 D0 R0 } R>": (3, 0),
}


def random_sketch(source, width=7, **options):
    torch.manual_seed(0)
    sketch = forth.Sketch(source, width=width, **options).double()
    for parameter in sketch.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    return sketch


def untying(step):
    def untied_step(run, world, word):
        for memory in (world.data, world.returns, world.heap):
            for index, cell in enumerate(memory):
                if isinstance(cell, Soft):
                    memory[index] = Soft(cell.values, cell.chances.clone(), run=cell.run)
        successors = step(run, world, word)
        if isinstance(run.layout.code[world.at], Halt) and successors is None:
            return untied_step(run, world, run.layout.code[world.at])
        return successors

    return untied_step


def gradient(sketch, value):
    parameters = [group["params"][0] for group in sketch.parameter_groups()]
    if not value.requires_grad:
        return torch.zeros(sum(p.numel() for p in parameters), dtype=torch.double)
    parts = torch.autograd.grad(value, parameters, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


@given(data=st.data(), stacks=STACKS)
def test_the_engine_without_slots_is_the_exact_machine(programs, data, stacks):
    sketch = forth.Sketch(data.draw(programs()))
    wanted = [sketch.program.run(stack) for stack in stacks]
    assert sketch(torch.tensor(stacks)).loss(wanted).item() == pytest.approx(0, abs=1e-6)


@settings(max_examples=10)
@given(data=st.data(), stacks=STACKS, switches=SWITCHES)
def test_the_reference_without_slots_is_the_exact_machine(programs, data, stacks, switches):
    sketch = forth.Sketch(data.draw(programs()).replace("- ABS", "+"), width=7)
    wanted = [sketch.program.run(stack) for stack in stacks]
    outcome = forth.Reference(**switches).run(sketch, torch.tensor(stacks))
    assert outcome.loss(wanted).item() == pytest.approx(0, abs=1e-6)


@settings(max_examples=10)
@given(data=st.data(), stacks=STACKS, switches=SWITCHES)
def test_under_certain_control_values_and_gradients_agree(programs, data, stacks, switches):
    source = data.draw(programs(extra=SLOTS, certain_control=True))
    source = source.replace("- ABS", "+").replace("TWICE 7", "7")  # Neither wrap nor branch.
    sketch = random_sketch(f"{source} {data.draw(st.sampled_from(list(SLOTS)))}")
    wanted = [sketch.run(stack) for stack in stacks]
    reference = forth.Reference(**switches, size=50, sharpen=True)
    dense = reference.run(sketch, torch.tensor(stacks)).loss(wanted)
    with pytest.MonkeyPatch.context() as patch:  # The thesis takes copies to be independent.
        patch.setattr(Run, "step", untying(Run.step))
        fast = sketch(torch.tensor(stacks)).loss(wanted)
    torch.testing.assert_close(fast, dense, atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(
        gradient(sketch, fast), gradient(sketch, dense), atol=1e-5, rtol=1e-5
    )


def enumerate_outcomes(sketch, stack, most_choices=16):
    """The probability of each final stack, summed over every sequence of slot outcomes."""
    score, totals, width = sketch._scoring(), Counter(), len(sketch.values)

    class Undecided(Exception):
        pass

    def explore(made, chance):
        remaining = iter(made)

        def decide(slot, cells):
            if (decision := next(remaining, None)) is None:
                raise Undecided(slot, cells)
            return decision

        try:
            totals[tuple(sketch.program._machine(decide=decide).run(stack))] += chance
        except SourceError:
            totals["lost"] += chance
        except Undecided as question:
            slot, cells = question.args
            scores = score(slot, [torch.eye(width).double()[[cell]] for cell in cells], 1)
            rows = scores.view(len(slot.places) if slot.action == "manipulate" else 1, -1).softmax(
                1
            )
            for decision in itertools.product(range(rows.shape[1]), repeat=len(rows)):
                if len(made) < most_choices:
                    explore(
                        [*made, decision],
                        chance * math.prod(map(torch.Tensor.__getitem__, rows, decision)),
                    )

    explore([], torch.ones((), dtype=torch.double))
    return totals


@pytest.mark.parametrize(
    ("source", "stacks"),
    [
        ("{ observe D0 -> choose 0 1 } IF 1+ ELSE 2* THEN", [[2], [3]]),
        ("{ observe D0 -> manipulate D0 } DUP 3 < IF 10 + THEN", [[2], [5]]),
        ("{ static -> choose 1 4 } { static -> choose 2 3 5 } 2DUP < IF NIP ELSE DROP THEN", [[]]),
        ("{ observe D0 -> choose 0 1 2 3 } 0 ?DO 2* LOOP", [[1], [3]]),
        ("{ static -> choose 0 1 3 } 0 ?DO I LOOP", [[]]),
        (": DOWN DUP IF 1- DOWN 3 + THEN ; { observe D0 -> manipulate D0 } DOWN", [[4], [0]]),
        ("{ observe D0 -> choose DUP DROP NOP 2DROP } { static -> choose NOP 5 }", [[3], [4]]),
        (": TWO 1+ 1+ ; { static -> choose TWO 1- NOP } 3 *", [[2], [6]]),
        ("CREATE T 5 , 3 , 1 , { observe D0 -> choose 0 1 2 3 } NIP T + @", [[0], [6]]),
        ("CREATE T 2 ALLOT { static -> choose 0 1 } T + ! T 1+ @", [[4], [6]]),
        ("{ static -> choose 0 1 } DUP XOR", [[]]),
        ("{ observe D0 -> manipulate D0 } DUP 1+ 2DUP *", [[2], [5]]),
        ("{ static -> choose 1 4 } { static -> choose 2 3 5 } 2DUP + -ROT SWAP * - 3 /MOD", [[]]),
        ("{ static -> choose 1 4 } { static -> choose 2 3 5 } 2DUP < IF SWAP - ELSE - THEN", [[]]),
        ("{ static -> choose 1 4 } DUP { static -> choose 2 3 } * SWAP 1 = IF 1+ THEN", [[]]),
        ("CREATE T 5 , 3 , 1 , { static -> choose 0 1 2 } DUP T + @ *", [[]]),
        ("{ static -> choose 0 2 3 } /", [[6], [5]]),
        ("{ static -> choose + / MOD }", [[6, 0], [5, 2]]),
        ("BEGIN { static -> choose 0 1 } WHILE 1+ REPEAT", [[0], [5]]),
        ("0 DO { observe R0 -> choose NOP 1+ } LOOP", [[0, 1], [1, 3]]),
        ("{ static -> choose 1000000 3 } * { static -> choose NEGATE 2/ }", [[7000], [12]]),
    ],
)
def test_soft_control_equals_an_enumeration_of_slot_outcomes(source, stacks):
    sketch = random_sketch(source)
    for row, stack in enumerate(stacks):
        totals = enumerate_outcomes(sketch, stack)
        lost = totals.pop("lost", torch.zeros(()))
        outcome = sketch(torch.tensor(stacks, dtype=torch.long))
        assert outcome.lost[row].item() == pytest.approx(lost.item(), abs=1e-5)
        mix = torch.zeros(2, dtype=torch.double)
        for weight, (output, chance) in enumerate(list(totals.items())[:8], 1):
            ours = outcome.log_likelihood([output] * len(stacks))[row].exp()
            assert ours.item() == pytest.approx(chance.item(), abs=1e-6)
            mix = mix + weight * torch.stack([ours, chance])
        found = gradient(sketch, mix[0] - mix[1])
        torch.testing.assert_close(found, torch.zeros_like(found), atol=1e-5, rtol=0)


def test_merging_keeps_each_cell_right_and_forgets_how_cells_go_together():
    sketch = random_sketch("{ static -> choose NOP SWAP }")
    kept = enumerate_outcomes(sketch, [1, 2])[1, 2].item()
    outcome = sketch([1, 2])
    assert outcome.probabilities(0)[0, 1].item() == pytest.approx(kept)
    assert outcome.log_likelihood([[1, 1]]).exp().item() == pytest.approx(kept * (1 - kept))


def test_dropped_worlds_are_reported():
    source = "6 0 DO { static -> choose NOP DUP } LOOP"
    assert random_sketch(source)([1]).dropped.item() == 0
    outcome = random_sketch(source, limits=forth.Limits(max_worlds=2))([1])
    assert outcome.dropped.item() > 0
    assert outcome.lost.item() == pytest.approx(outcome.dropped.item())


def test_dropped_values_are_reported():
    source = "0 6 0 DO 10 * { static -> choose 1 2 3 } + LOOP"
    assert random_sketch(source)([]).dropped.item() < 1e-9
    assert random_sketch(source, limits=forth.Limits(max_width=8))([]).dropped.item() > 0.01


def test_a_value_beyond_the_width_is_lost_and_named_when_it_is_observed():
    sketch = random_sketch("{ static -> choose 1 9 } { observe D0 -> choose NOP 1+ }")
    outcome = sketch([])
    _, nine = sketch.networks["slot #1"].bias.softmax(0).tolist()
    assert outcome.lost.item() == pytest.approx(nine)
    assert "observes 9" in str(outcome.fault)


def test_a_fault_that_no_choice_can_avoid_is_raised():
    with pytest.raises(SourceError, match="underflow"):
        random_sketch("{ static -> choose NOP SWAP } + +")([1, 2])


def test_sharpening_keeps_the_reference_true_on_long_runs(sketches):
    sketch = random_sketch((sketches / "sort-compare.d4").read_text(), width=4)
    stack, wanted = [2, 0, 3, 1, 2, 5], [[3, 2, 2, 1, 0]]
    dense = forth.Reference(sharpen=True).run(sketch, stack).loss(wanted)
    torch.testing.assert_close(
        gradient(sketch, dense), gradient(sketch, sketch(stack).loss(wanted))
    )


def test_each_optimisation_shortens_the_reference():
    sketch = forth.Sketch("2DUP < IF SWAP 1+ THEN 1+ 1+")
    shapes = [
        forth.Reference(symbolic=symbolic, interpolate=interpolate).counters(sketch, [1, 2]).shape
        for symbolic, interpolate in [(False, False), (False, True), (True, False), (True, True)]
    ]
    assert [(steps - 1, transitions) for _, steps, transitions in shapes] == [
        (7, 8),
        (5, 6),
        (4, 5),
        (3, 4),
    ]


def test_the_reference_refuses_a_run_that_would_not_fit_in_memory(sorter):
    with pytest.raises(MollifierError, match="fast engine"):
        forth.Reference().run(sorter, torch.tensor([[1] * 20 + [20]] * 64))
