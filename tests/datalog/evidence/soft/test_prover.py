"""`Prover` in a user's own loop, and mentions with their readers."""

import pytest
import torch

from mollifier import MollifierError, datalog
from mollifier.datalog._evidence.soft.reader import MeanOfTokens

QUICK = {"max_batches": 16, "dimension": 16}
WORDINGS = ["X is a child of Y", "X was born to Y", "X is the child of Y"]


class Letters(torch.nn.Module):
    """A reader with a width of its own, and dropout."""

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Dropout(0.1), torch.nn.Linear(26, 7))

    def forward(self, phrases):
        counts = [[phrase.count(chr(97 + letter)) for letter in range(26)] for phrase in phrases]
        return self.layers(torch.tensor(counts).float())


@pytest.fixture
def told(family):
    """Options for `train` in which every `parent` fact is a mention."""
    parents = [row for row in family[0] if row[1] == "parent"]
    mentions = [(s, WORDINGS[n % 3], o) for n, (s, _, o) in enumerate(parents)]
    facts = [row for row in family[0] if row[1] == "grandparent"]
    return {"facts": facts, "mentions": mentions, "preset": "gntp", "settings": QUICK, "threads": 1}


@pytest.mark.parametrize("preset", ["default", "gntp"])
def test_a_users_own_loss_and_optimiser_train_it(family, preset):
    prover = datalog.Prover(family[0], preset=preset, settings={"start": "random"})
    batch = list(family[0])[::9]
    targets = torch.tensor([prover.entities.index(object_) for _, _, object_ in batch])
    losses = []
    for _ in range(12):
        scores = prover([(subject, relation, None) for subject, relation, _ in batch], hide=batch)
        losses.append(torch.nn.functional.cross_entropy(scores, targets))
        prover.zero_grad()
        losses[-1].backward()
        with torch.no_grad():
            for parameter in prover.parameters():
                if parameter.grad is not None:
                    parameter -= 0.02 * parameter.grad.sign()
    assert losses[-1] < losses[0]


def test_queries_are_text_or_triples_from_either_side(family):
    prover = datalog.Prover(family[0], preset="ntp", rules="elder(X) :- parent(Y, X).").eval()
    fact = ("p1", "parent", "p0")
    both = prover(["parent(p1, X)", (None, "parent", "p0")], hide=[fact])
    hidden = prover([fact], hide=[fact])[0]
    torch.testing.assert_close(both[0, prover.entities.index("p0")], hidden)
    torch.testing.assert_close(both[1, prover.entities.index("p1")], hidden)
    assert hidden < 1
    assert prover(["parent(p1, p0)", "elder(p0)"]).tolist() == [1, 1]
    assert prover([]).shape == (0, 30)


def test_a_trained_models_prover_is_a_copy_that_scores_as_the_model_does(family, tmp_path):
    datalog.train(family[0], preset="gntp", settings=QUICK, threads=1).save(tmp_path / "m")
    model, queries = datalog.load(tmp_path / "m"), ["grandparent(p9, X)", "child(X, p4)"]
    prover = model.prover.eval()
    assert prover(queries).detach().numpy() == pytest.approx(model.scores(queries), abs=1e-4)
    assert "child(X, Y) :- parent(Y, X)" in prover.rules()
    prover.loss(list(family[0])[:5]).backward()
    assert prover.symbols.entities.grad.any()
    assert model.prover.symbols.entities.grad is None


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        ("parent(p1, X)", "Put it in a list"),
        (["parnt(p1, X)"], "Did you mean 'parent'"),
        ([("nobody", "parent", None)], "unknown entity"),
        (["parent(X, Y)"], "must name its subject or its object"),
        (["parent(p1, X)", "parent(p1, p0)"], "Ask them apart"),
        ([("p1", "parent")], "expected \\(subject, relation, object\\)"),
    ],
)
def test_a_bad_query_is_explained(family, queries, message):
    with pytest.raises(MollifierError, match=message):
        datalog.Prover(family[0])(queries)


def test_the_reader_is_the_mean_of_known_tokens():
    reader = MeanOfTokens(["X is in Y", "Y is in X"], 1)
    reader.tokens.data = torch.tensor([[1.0], [3.0], [10.0], [30.0]])  # in, is, and both reversed.
    phrases = ["X is in Y", "X IS deep in Y", "Y is in X", "X near Y"]
    assert reader(phrases).flatten().tolist() == [2, 2, 20, 0]


def test_rules_and_proofs_show_the_phrases(family, told):
    model = datalog.train(**told)
    assert any(phrase in found.rule for found in model.rules() for phrase in WORDINGS)
    child, _, grandparent = next(row for row in family[1] if row[0] in model.entities)
    proof = model.ask(f"grandparent({child}, {grandparent})")[0].proofs[0]
    assert set(map(tuple, proof.facts)) <= {*told["facts"], *told["mentions"]}


def test_a_prover_can_be_asked_in_new_wording(told):
    prover = datalog.Prover(told["facts"], mentions=told["mentions"], preset="gntp")
    subject, _, object_ = told["mentions"][1]
    scores = prover([(subject, "X was indeed born to Y", None)])[0]
    assert scores[prover.entities.index(object_)].item() == pytest.approx(1, abs=1e-2)


def test_a_custom_reader_is_trained_and_need_not_be_there_to_load(told, tmp_path):
    reader, queries = Letters(), ["grandparent(p9, X)"]
    model = datalog.train(**told, reader=reader)
    again = datalog.train(**told, reader=reader)
    assert (model.scores(queries) == again.scores(queries)).all()
    assert not model.prover.symbols.reader.layers[1].weight.equal(reader.layers[1].weight)
    model.save(tmp_path / "m")
    for given in (None, Letters()):
        loaded = datalog.load(tmp_path / "m", reader=given)
        assert loaded.scores(queries) == pytest.approx(model.scores(queries), abs=1e-5)


def test_a_reader_must_give_a_row_for_each_phrase(told):
    with pytest.raises(MollifierError, match="one row for each phrase"):
        datalog.train(**told, reader=torch.nn.Identity())
