"""Proofs as pictures, and where a chart's points fall."""

import pytest

from mollifier.datalog._answers.html.drawing import draw
from mollifier.datalog._language.parser import parse_query, parse_rules
from mollifier.datalog._language.proofs import Derivation, Match
from mollifier.datalog._output.report.charts import line_chart


def stored(text):
    return Derivation(parse_query(text), fact=parse_query(text))


def by_rule(goal, *premises):
    return Derivation(parse_query(goal), rule=parse_rules("p :- q.", "")[0], premises=premises)


def test_a_drawing_runs_from_subject_to_object_with_arrows_as_the_facts_point():
    alike = Derivation(
        parse_query("r(m, b)"), parse_query("r(n, b)"), matches=(Match("m", "n", 0.5),)
    )
    drawing = draw(
        by_rule("g(a, b)", alike, stored("s(m, a)"), stored("t(a, m)"), stored("u(b)")), str
    )
    assert [box.lines for box in drawing.boxes] == [["a"], ["m"], ["n"], ["b"]]
    arrows = {arrow.caption: arrow for arrow in drawing.arrows}
    assert list(arrows) == ["g", "r", "alike, 0.50", "s", "t", "u"]
    assert "rotate(180)" in arrows["s"].tip
    assert "rotate" not in arrows["r"].tip
    assert (
        drawing.top
        < arrows["g"].y
        < 0
        < arrows["t"].y
        < arrows["u"].y
        < drawing.top + drawing.height
    )


def test_a_caption_wider_than_its_entity_stays_in_the_drawing():
    drawing = draw(by_rule("a_rather_long_relation(a, a)", stored("r(a, a)")), str)
    assert drawing.left < -40
    assert drawing.width > 140


def test_a_proof_too_large_to_take_in_is_not_drawn():
    assert (
        draw(by_rule("g(n0, n9)", *(stored(f"e(n{i}, n{i + 1})") for i in range(9))), str) is None
    )


def test_a_long_name_keeps_the_identifier_at_its_end():
    drawing = draw(by_rule("g(a, b)", stored("r(a, b)")), lambda name: "Long " * 9 + f"[{name}12]")
    assert [box.lines[-1][-5:] for box in drawing.boxes] == ["[a12]", "[b12]"]


@pytest.mark.parametrize("letter", ["n", "名"])
def test_the_longest_proof_of_the_longest_names_fits_a_laptop(letter):
    steps = (stored(f"'Invoice.BillingAddressLine'(n{i}, n{i + 1})") for i in range(6))
    drawing = draw(
        by_rule("g(n0, n6)", *steps),
        lambda name: name.replace("n", f"{letter * 5} " * 9, name[0] == "n"),
    )
    assert drawing.width <= 1100
    assert [box.lines[-1][-1] for box in drawing.boxes] == list("0123456")


@pytest.mark.parametrize("values", [[0.0], [1.0, 1.0], [0.31, 0.2, 0.97], [0.5] * 100])
def test_a_curve_stays_inside_its_chart_and_captions_its_end(values):
    chart = line_chart([(str(place), value) for place, value in enumerate(values)])
    assert all(0 < p.y <= chart.floor and chart.left < p.x < chart.width for p in chart.points)
    assert min(chart.points, key=lambda point: point.y).value == max(values)
    assert chart.points[-1].caption
    assert sum(bool(point.caption) for point in chart.points) <= 8
