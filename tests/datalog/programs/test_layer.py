"""`datalog.Layer`, against enumeration, numerical gradients and `Program`."""

import copy
import itertools
import pickle

import pytest
import torch

from mollifier import MollifierError
from mollifier.datalog import Layer, OneOf, Program
from mollifier.datalog._programs import layer as layer_module

DIGIT = OneOf(range(10))
EDGES = [("a", "b"), ("b", "c"), ("c", "a"), ("a", "c"), ("b", "d"), ("c", "d")]
ROADS = """
    t(0.8)::open(X, Y) :- edge(X, Y), \\+ closed(Y).
    t(_)::closed(b); t(_)::closed(c); 0.5::clear.
    reach(a).  reach(Y) :- reach(X), open(X, Y).
    reached(N) :- aggregate_all(count, reach(_), N).
"""
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def adder():
    return Layer(
        "sum(S) :- left(X), right(Y), S is X + Y.",
        inputs={"left": DIGIT, "right": DIGIT},
        outputs={"sum": range(19)},
    )


def roads(**options):
    return Layer(ROADS, {"edge": EDGES}, {"reach": list("bcd"), "reached": range(1, 5)}, **options)


def chances(*shape):
    return torch.rand(
        *shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=torch.double
    )


def digits(*shape):
    return (3 * chances(*shape, 10)).softmax(-1)


def test_a_sum_is_a_convolution_for_any_shape_of_batch():
    left, right = digits(2, 3).float(), digits(3).float()
    expected = torch.zeros(2, 3, 19)
    for x, y in itertools.product(range(10), repeat=2):
        expected[..., x + y] += left[..., x] * right[..., y]
    layer = adder()
    torch.testing.assert_close(layer(left=left, right=right)["sum"], expected)
    torch.testing.assert_close(layer(left=left[0, 0], right=right[0])["sum"], expected[0, 0])
    assert layer(left=left[:0], right=left[:0])["sum"].shape == (0, 3, 19)
    assert layer(left=left.bfloat16(), right=right.bfloat16())["sum"].dtype == torch.bfloat16
    assert layer.exact
    assert not list(layer.parameters())


def test_a_layer_gives_what_the_same_weights_give_in_a_program():
    weights = chances(6)
    facts = "".join(
        f"{p}::edge({x}, {y}). " for p, (x, y) in zip(weights.tolist(), EDGES, strict=True)
    )
    program, found = Program(facts + ROADS), roads()(edge=weights)
    for name, values in (("reach", "bcd"), ("reached", "1234")):
        expected = [program.ask(f"{name}({value})")[0].probability for value in values]
        assert found[name].tolist() == pytest.approx(expected)


def test_gradients_of_both_orders_are_right():
    layer, weights = roads(), (0.1 + 0.8 * chances(2, 6)).requires_grad_()
    logits = layer.stated.logits.detach().double().requires_grad_()

    def outputs(weights, logits):
        found = torch.func.functional_call(layer, {"stated.logits": logits}, (), {"edge": weights})
        return tuple(found.values())

    assert torch.autograd.gradcheck(outputs, (weights, logits))
    assert torch.autograd.gradgradcheck(outputs, (weights, logits))


def test_the_loops_agree_with_tensor_operations():
    circuit = roads().circuit
    leaves = chances(int(circuit.edges[1].max()) + 1, 5).requires_grad_()
    results = [run(leaves) for run in (circuit, circuit.by_levels)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(r.square().sum(), leaves) for r in results))


def test_a_marked_weight_is_learned_and_no_other():
    layer = Layer("t(_)::wet :- rain. 0.1::wet.", {"rain": [()]}, {"wet": [()]})
    optimiser, rain = torch.optim.Adam(layer.parameters(), 0.1), torch.tensor([[0.0], [1.0]])
    for _ in range(150):
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy(layer(rain=rain)["wet"], 0.82 * rain).backward()
        optimiser.step()
    assert layer.learned_weights() == {"wet :- rain": pytest.approx(0.8, abs=0.01)}
    assert layer(rain=rain)["wet"][0].item() == pytest.approx(0.1)


def test_a_long_sum_has_a_logarithm_that_single_precision_could_not_hold():
    columns = [OneOf((place, digit) for digit in range(10)) for place in range(50)]
    text = """zeros(0). zeros(J) :- zeros(I), digit(I, 0), J is I + 1."""
    layer, even = Layer(text, {"digit": columns}, {"zeros": [50]}), torch.full((50, 10), 0.1)
    found = layer.log_probabilities(digit=even.requires_grad_())["zeros"]
    found.backward()
    assert found.item() == pytest.approx(-50 * 2.302585)
    assert even.grad[:, 0].tolist() == pytest.approx([10] * 50)


def test_a_layer_survives_pickling_and_copying():
    layer, weights = roads(), chances(6)
    with torch.no_grad():
        layer.stated.logits += 1
    restored = roads()
    restored.load_state_dict(layer.state_dict())
    for other in (pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer), restored):
        torch.testing.assert_close(other(edge=weights), layer(edge=weights))
        assert other.best_proof("reach", "d", edge=weights).goal.arguments == ("d",)


def test_the_best_proof_is_the_likeliest_way_to_an_output():
    layer, left, right = adder(), digits(1), digits(2)[0]
    x = max(range(8), key=lambda x: left[0, x] * right[7 - x])
    proof = layer.best_proof("sum", 7, left=left, right=right)
    goals = [f"left({x})", f"right({7 - x})", f"7 is {x} + {7 - x}"]
    assert [str(premise.goal).replace("'", "") for premise in proof.premises] == goals
    certain = torch.eye(10)
    assert layer.best_proof("sum", left=certain[3], right=certain[5]).goal.arguments == ("8",)
    assert layer.best_proof("sum", 0, left=certain[3], right=certain[5]) is None


def sudoku():
    text = """clash :- cell(R, C, V), cell(S, D, V), 4 * R + C < 4 * S + D,
                 (R = S ; C = D ; R // 2 =:= S // 2, C // 2 =:= D // 2).
        valid :- \\+ clash."""
    cells = [OneOf((r, c, v) for v in range(4)) for r in range(4) for c in range(4)]
    return Layer(text, {"cell": cells}, {"valid": [()]})


@pytest.mark.parametrize("exact", [True, False])
def test_a_denied_clash_is_within_its_error_and_pulls_on_every_cell(exact, monkeypatch):
    if not exact:
        monkeypatch.setattr(layer_module, "compiled", lambda *_: None)
    layer, logits = sudoku(), chances(16, 4).requires_grad_()
    assert layer.exact == exact
    even = layer(cell=torch.full((16, 4), 0.25))["valid"].item()
    assert even == pytest.approx(288 / 4**16, rel=1e-6, abs=0 if exact else 1 / 4096)
    optimiser = torch.optim.Adam([logits], 0.3)
    for step in range(60):
        optimiser.zero_grad()
        (-layer.log_probabilities(cell=logits.softmax(1))["valid"]).backward()
        assert step or (logits.grad.abs().sum(1) > 1e-3).all()
        optimiser.step()
    assert layer(cell=torch.eye(4)[logits.argmax(1)])["valid"].item() > 0.999


@pytest.mark.parametrize("evidence", ["", "evidence(reach(c))."])
def test_an_estimate_is_within_its_error_and_has_the_gradient(evidence, monkeypatch, caplog):
    weights = (0.2 + 0.7 * chances(5, 6)).requires_grad_()
    ports = {"edge": EDGES}, {"reach": list("bcd"), "reached": range(1, 5)}
    layers = [Layer(ROADS + evidence, *ports)]
    monkeypatch.setattr(layer_module, "compiled", lambda *_: None)
    layers.append(layer := Layer(ROADS + evidence, *ports, samples=40_000))
    assert (layers[0].error, layer.exact, layer.error) == (0, False, pytest.approx(0.00825))
    assert "within 0.008" in caplog.text
    values = [torch.cat([*each(edge=weights).values()], 1) for each in layers]
    torch.testing.assert_close(*values, atol=layer.error, rtol=0)
    pulls = chances(5, 7) - 0.5
    gradients = [
        torch.autograd.grad(found, [weights, each.stated.logits], pulls)
        for each, found in zip(layers, values, strict=True)
    ]
    torch.testing.assert_close(*gradients, atol=0.015, rtol=0)
    alone = pickle.loads(pickle.dumps(layer))(edge=weights[3])["reach"]
    assert alone.tolist() == values[1][3, :3].tolist()


def test_an_estimate_under_rare_evidence_is_refused(monkeypatch):
    monkeypatch.setattr(layer_module, "compiled", lambda *_: None)
    layer = Layer("p :- q(1), q(2). evidence(q(1)).", {"q": [1, 2]}, {"p": [()]})
    with pytest.raises(MollifierError, match="too few for an estimate"):
        layer(q=torch.tensor([1e-5, 0.5]))


@pytest.mark.parametrize("exact", [True, False])
def test_function_transforms_agree_with_autograd(exact, monkeypatch):
    if not exact:
        monkeypatch.setattr(layer_module, "compiled", lambda *_: None)
    layer, weights = roads(), (0.1 + 0.8 * chances(3, 2, 6)).requires_grad_()

    def loss(weights):
        return layer.log_probabilities(edge=weights)["reach"].sum()

    (expected,) = torch.autograd.grad(loss(weights), weights)
    torch.testing.assert_close(torch.func.grad(loss)(weights), expected)
    torch.testing.assert_close(torch.func.jacrev(loss)(weights), expected)
    torch.testing.assert_close(torch.vmap(torch.func.grad(loss), 1, 1)(weights), expected)
    mapped = torch.vmap(torch.vmap(lambda each: layer(edge=each)))(weights)
    torch.testing.assert_close(mapped, layer(edge=weights))
    with pytest.raises(MollifierError, match="edge does not hold probabilities"):
        torch.vmap(loss)(weights + 1)


@pytest.mark.parametrize(
    ("mistake", "says"),
    [
        (lambda: adder()(left=digits(2)), "takes .'left', 'right'."),
        (lambda: adder()(left=digits(2), right=chances(2, 9)), r"right has shape \(2, 9\)"),
        (lambda: adder()(left=digits(2), right=digits(3)), "batches differ"),
        (lambda: adder()(left=digits(2), right=chances(2, 10)), "right does not hold prob"),
        (lambda: adder().best_proof("sum", left=digits(2), right=digits(2)), "one example"),
        (lambda: adder().best_proof("sum", 19, left=digits(1), right=digits(1)), "not among"),
        (lambda: Layer("p(X) :- q(X).", {"q": [1]}, {"p": [(1, 1)]}), "derives no fact"),
        (lambda: Layer("p(X) :- q(X).", {"q": 10}, {"p": [1]}), "list of facts"),
        (lambda: Layer("p(X) :- q(X).", {"q": [DIGIT, 3]}, {"p": [1]}), "input of its own"),
    ],
)
def test_a_mistake_says_what_to_try(mistake, says):
    with pytest.raises(MollifierError, match=says):
        mistake()


@cuda
@pytest.mark.parametrize("exact", [True, False])
def test_cuda_gives_the_values_and_gradients_of_the_cpu(exact, monkeypatch):
    if not exact:
        monkeypatch.setattr(layer_module, "compiled", lambda *_: None)
    results = []
    for device in ("cpu", "cuda"):
        layer, weights = roads().to(device), chances(4, 6).float().to(device).requires_grad_()
        found = layer.log_probabilities(edge=weights)["reach"]
        assert found.device.type == device
        gradients = torch.autograd.grad(found.sum(), [weights, layer.stated.logits])
        results.append([each.cpu() for each in (found, *gradients)])
        assert layer.best_proof("reach", "d", edge=weights[0])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)
