from pathlib import Path

from mollifier import datalog


def test_a_gntp_model_from_the_first_release_still_opens():
    """It has a template, a known rule with a constant, and mentions."""
    model = datalog.load(Path(__file__).with_name("gntp-0.1.mollifier"))
    (answer,) = model.ask("grandparent(p11, X)", top=1)
    assert answer.entity == "p2"
    assert [fact[::2] for fact in map(tuple, answer.proofs[0].facts)] == [
        ("p11", "p5"),
        ("p5", "p2"),
    ]
    assert model.ask("eldest(p1, p0)")[0].score == 1
