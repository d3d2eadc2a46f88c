"""The report and the notebook fragments: as markup, and in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from mollifier import datalog
from mollifier.datalog._answers.html.drawing import draw
from mollifier.datalog._language.parser import parse_query, parse_rules
from mollifier.datalog._language.proofs import Derivation, Match
from mollifier.datalog._language.syntax import quoted
from mollifier.datalog._output.report.charts import line_chart

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "</title></script><b id=injected>\"'&amp;{{ 7*7 }}"
CHILD = f"child{MARKUP}"
PARENTS = [(f"p{number}{MARKUP}", "parent", f"c{number}") for number in range(30)]
CHILDREN = [(child, CHILD, parent) for parent, _, child in PARENTS]
LABELS = {"c0": f"Zoë{MARKUP}", "c1": "right\u202eleft"}

# Runs in the page, types into its search box, and leaves what it saw as the page's title.
VISIT = """<script>
const shown = (id) => [...document.querySelectorAll(`#${id} [data-names]`)]
  .filter((row) => row.offsetHeight).map((row) => row.querySelector("code").textContent);
const search = (text) => {
  const input = document.querySelector("input");
  input.value = text;
  input.dispatchEvent(new Event("input"));
  return Object.fromEntries(["quality", "predictions", "rules"].map((id) => [id, shown(id)]));
};
document.title = JSON.stringify({
  label: search("ZOE child"), name: search("c0 child"), none: search("(.*"), all: search(""),
  drawn: document.querySelector("#predictions [open] .drawing").getBBox().width,
  overflow: document.documentElement.scrollWidth - innerWidth,
  injected: document.querySelectorAll("#injected").length,
});
</script>"""


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def model():
    return datalog.train(PARENTS + CHILDREN[3:], labels=LABELS, threads=1)


@pytest.fixture(scope="module")
def report(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "family.html"
    model.report(path, test=CHILDREN[:3], top=6)
    return path.read_text("utf-8")


def test_the_page_is_self_contained_and_users_text_stays_text(report):
    page = Page(report)
    assert page.tags.count("script") == 1
    assert ("id", "injected") not in page.attributes
    assert not [v for k, v in page.attributes if k in ("src", "href") and not v.startswith("#")]
    assert f"{CHILD}(Zoë{MARKUP}, p0{MARKUP})" in page.text
    assert "\u202e" not in report


def test_the_page_holds_the_models_own_figures(model, report):
    text = " ".join(Page(report).text.split())
    assert f"{model.evaluate(CHILDREN[:3]).mrr:.3f}test MRR" in text
    rule = model.rules()[0]
    assert f"{rule.correct} of {rule.predictions}" in text
    assert "No example" not in text[text.index("as in") :][:50]
    assert all(f"{mrr:.3f}" in text for _, mrr in model.summary.curve)


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_in_a_browser_proofs_are_drawn_and_search_filters_every_list(report, tmp_path):
    (tmp_path / "page.html").write_text(report + VISIT, "utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--window-size=600,800", "--dump-dom"]
    command = [CHROMIUM, *flags, (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=90).stdout
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    assert seen["all"]["quality"] == [CHILD]
    assert len(seen["all"]["predictions"]) == 6
    assert seen["all"]["rules"]
    assert f"{CHILD}(Zoë{MARKUP}, p0{MARKUP})" in seen["label"]["predictions"]
    assert all("Zoë" in row for row in seen["label"]["predictions"])
    assert seen["name"] == seen["label"]
    assert not any(seen["none"].values())
    assert seen["drawn"] > 100
    assert seen["overflow"] <= 0
    assert seen["injected"] == 0


def test_the_command_works_without_test_facts_and_refuses_a_bad_path(model, cli, tmp_path):
    model.save(tmp_path / "model")
    command = ["datalog", "report", tmp_path / "model", "--threads", 1, "--out"]
    assert cli(*command, tmp_path / "a.html").status == 0
    assert "test MRR" not in (tmp_path / "a.html").read_text("utf-8")
    assert "cannot write" in cli(*command, tmp_path / "absent" / "a.html").err


def test_answers_and_proofs_display_in_notebooks(model):
    stored, derived = model.ask("parent(X, c0)")[0], model.ask(f"{quoted(CHILD)}(c0, X)")[0]
    for shown, drawings in [(stored, False), (derived, True), (derived.proofs[0], True)]:
        page = Page(shown._repr_html_())
        assert f"Zoë{MARKUP}" in page.text
        assert ("id", "injected") not in page.attributes
        assert ("svg" in page.tags) == drawings
        assert "script" not in page.tags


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
    assert [box.caption for box in drawing.boxes] == ["a", "m", "n", "b"]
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


@pytest.mark.parametrize("values", [[0.0], [1.0, 1.0], [0.31, 0.2, 0.97], [0.5] * 100])
def test_a_curve_stays_inside_its_chart_and_captions_its_end(values):
    chart = line_chart([(str(place), value) for place, value in enumerate(values)])
    assert all(0 < p.y <= chart.floor and chart.left < p.x < chart.width for p in chart.points)
    assert min(chart.points, key=lambda point: point.y).value == max(values)
    assert chart.points[-1].caption
    assert sum(bool(point.caption) for point in chart.points) <= 8
