"""The report and the notebook fragments: as markup, and as a person uses them in Chromium."""

import csv
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest

from mollifier import datalog
from mollifier._runtime.workers import worker_pool
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._language.parser import parse_rules
from mollifier.datalog._output.report import leading
from mollifier.datalog._output.report.sentences import Sentences

MARKUP = "</title></script><b id=injected>\"'&amp;{{ 7*7 }}"
CITIZEN = f"citizen{MARKUP}"
LABELS = {"p0": f"Zoë{MARKUP}", "p1": "right\u202eleft", "p2": "Mary", "p3": "Mary"}
LABELS |= {"citizenOf": f"X is a {CITIZEN} of Y"}
AWKWARD, PLANTED = '=a, "b"\nc', ("p50", "livesIn", "land0")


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


def text_of(path):
    return " ".join(Page(path.read_text("utf-8")).text.split())


@pytest.fixture(scope="module")
def used(model):
    return model.using(add=[(AWKWARD, "livesIn", "town1"), PLANTED], labels=LABELS)


@pytest.fixture(scope="module")
def report(used, world, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "world.html"
    used.report(path, test=world(0)[1], top=20, missing=40, threads=1)
    return path


def test_the_page_is_self_contained_and_users_text_stays_text(report):
    page = Page(report.read_text("utf-8"))
    assert page.tags.count("script") == 1
    assert ("id", "injected") not in page.attributes
    assert not [v for k, v in page.attributes if k in ("src", "href") and not v.startswith("#")]
    assert f"Zoë{MARKUP} is a {CITIZEN} of land" in page.text
    assert "\u202e" not in report.read_text("utf-8")


def test_the_page_holds_the_models_own_figures(used, world, report):
    text, tested = text_of(report), used.evaluate(world(0)[1])
    assert f"{tested.mrr:.3f} test MRR" in text
    assert f"The first answer is right {tested.hits[1]:.0%} of the time (12 tried)" in text
    worth = [*used.predict(top=None, min_probability=0.25, missing=40, relation="citizenOf")]
    assert f"{len(worth)} predictions are worth checking" in text
    assert "lacks about 40 facts" in text
    assert "Mary [p2] is a" in text
    assert "another graph" not in text
    rule = used.rules()[0]
    assert f"{rule.correct} of {rule.predictions}" in text
    assert all(f"{mrr:.3f}" in text for _, mrr in used.summary.curve)
    assert all(
        f"Claimed {p:.0%}, true {true:.0%}" in text for p, true, _ in used.summary.calibration
    )


def test_a_relation_that_others_crowd_out_has_its_own_predictions(used, monkeypatch):
    monkeypatch.setattr(leading, "MOST_COUNTED", 5)
    monkeypatch.setattr(leading, "WORTH_LISTING", 0)
    options = used._options(5, 0, missing=40)
    with worker_pool(1, distributed=False) as workers:
        found = leading.predictions(used._answerer, used._relations(None), options, workers)
    assert {answer.relation for answer in found.entries[:5]} == {"citizenOf"}
    assert {answer.relation for answer in found.entries[5:]} - {"citizenOf"}
    assert found.tallies["citizenOf"] == (5, True)


def test_the_command_says_when_the_graph_is_another(cli, model_file, world, table, tmp_path):
    command = ["datalog", "report", model_file, "--threads", 1, "--top", 1, "--missing", 7]
    other = table(world(1, "x")[0])
    assert cli(*command, "--graph", other, "--out", tmp_path / "a.html").status == 0
    text = text_of(tmp_path / "a.html")
    assert "trained on another graph" in text
    assert "validation MRR" in text
    assert "lacks about 7 facts" in text
    assert "cannot write" in cli(*command, "--out", tmp_path / "absent" / "a.html").err


def test_a_model_of_format_1_has_a_report(tmp_path):
    old = datalog.load(Path(__file__).parents[1] / "saving/format-1.mollifier")
    summary = replace(old.summary, quality={"parent": (4, 0.625)})  # As larger ones of it have.
    old = replace(old, _learned=replace(old._learned, summary=summary))
    old.report(tmp_path / "old.html", top=2, threads=1)
    text = text_of(tmp_path / "old.html")
    assert "The mean reciprocal rank is 0.625" in text
    assert "holds no measure" in text


def test_answers_and_proofs_display_in_notebooks(used):
    stored, derived = used.ask("livesIn(p0, X)")[0], used.ask("citizenOf(p0, X)")[0]
    for shown, drawings in [(stored, False), (derived, True), (derived.proofs[0], True)]:
        page = Page(shown._repr_html_())
        assert f"Zoë{MARKUP}" in page.text
        assert ("id", "injected") not in page.attributes
        assert ("svg" in page.tags) == drawings
        assert "script" not in page.tags


@pytest.mark.parametrize(
    ("relation", "sentence"),
    [
        ("locatedIn", "a is located in b"),
        ("LIVES_IN", "a lives in b"),
        ("speaks", "a speaks b"),
        ("worked for", "a worked for b"),
        ("_has_part", "a has part b"),
        ("http://example.org/ns#status", "a has status b"),
        ("/people/person/place_of_birth", "a has place of birth b"),
        ("Y wrote to X", "b wrote to a"),
    ],
)
def test_a_fact_reads_as_a_sentence(relation, sentence):
    say = Sentences(Facts.of([("a", relation, "b")]), str)
    assert "".join(text for _, text in say.fact(("a", relation, "b"))) == sentence


def test_a_noun_that_may_name_the_subject_is_not_given_a_direction():
    say = Sentences(Facts.of([("tom", "father", "ann"), ("tom", "father", "bob")]), str)
    [rule] = parse_rules("father(X, Y) :- father(X, bob), other(Y).", "")
    words = "".join(text for _, text in say.rule(rule))
    assert words == "If X → father → bob and other(Y), then X → father → Y"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, report):
    """The report on a phone, in a browser with no marks kept."""
    with browser.new_context(viewport={"width": 390, "height": 844}, offline=True) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(report.as_uri())
        yield page
    assert not errors


def rows(page):
    return page.locator(".entries > li:visible summary > span > .sentence").all_text_contents()


def test_search_keeps_its_results_in_sight_and_back_restores_it(page):
    search = page.get_by_role("searchbox")
    page.evaluate("scrollTo(0, 9999)")
    search.press_sequentially("ZOE citizen")
    by_label = rows(page)
    assert by_label
    assert all(row.startswith("Zoë") for row in by_label)
    assert 0 < page.locator(".entries > li:visible").first.bounding_box()["y"] < 500
    page.get_by_role("link", name="Rules").click()
    assert not rows(page)
    assert "This page holds" in page.locator("#nothing:visible").inner_text()
    search.fill("p0 citizenOf")
    page.get_by_role("link", name="Predictions that match").click()
    assert rows(page) == by_label
    for typed in ("p0 citizenOf", "ZOE citizen", "ZOE citizen"):
        page.go_back()
        assert search.input_value() == typed
    assert rows(page) == by_label
    page.go_back()
    assert search.input_value() == ""
    assert page.locator("#overview").is_visible()


def test_each_list_is_filtered_by_relation_and_probability(page):
    link = page.locator("#quality [data-relation=citizenOf]").get_by_role("link").first
    promised = int(link.inner_text().split()[0])
    link.click()
    assert len(rows(page)) == promised
    page.get_by_label("Relation", exact=True).select_option("livesIn")
    page.get_by_role("link", name="Doubtful facts").first.click()
    assert "p50 lives in land0" in rows(page)
    assert all(" lives in " in row for row in rows(page))
    page.get_by_label("Relation", exact=True).select_option("")
    page.get_by_label("Least probability").select_option("0.9")
    page.get_by_role("link", name="Rules").first.click()
    confident = rows(page)
    page.get_by_label("Least probability").select_option("")
    assert set() < set(confident) < set(rows(page))


def test_marks_outlast_a_reload_and_download_as_a_review(page, tmp_path):
    page.get_by_role("searchbox").fill("p50 land0 lives")
    page.get_by_role("link", name="Doubtful facts").first.click()
    page.get_by_role("button", name="Wrong").first.press("Enter")
    page.get_by_role("searchbox").fill("=a citizen")
    page.get_by_role("link", name="Predictions").first.click()
    page.get_by_label("Least probability").select_option("0.5")
    page.locator("footer").get_by_role("button", name="Right").click()
    page.reload()
    page.get_by_role("searchbox").fill("mary")
    assert page.locator("footer output").inner_text() == "1 right, 1 wrong"
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    download.value.save_as(tmp_path / "review.csv")
    review = datalog.read(tmp_path / "review.csv")
    assert (list(review), review.negatives) == ([(AWKWARD, "citizenOf", "land1")], [PLANTED])
    with (tmp_path / "review.csv").open(encoding="utf-8-sig", newline="") as file:
        unmarked = [row["subject_label"] for row in csv.DictReader(file) if not row["verdict"]]
    assert unmarked == ["Mary"] * len(rows(page)) != []


def test_proofs_are_legible_on_a_phone(page):
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    for view in ("Overview", "Predictions", "Doubtful facts", "Rules"):
        page.get_by_role("link", name=view).first.click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        boxes = page.locator(".derived:visible")
        assert boxes.evaluate_all("(all) => all.every((e) => e.scrollWidth <= e.clientWidth)")
    scales = page.locator(".drawing:visible").evaluate_all("(all) => all.map((e) => e.getCTM().a)")
    assert min(scales) >= 0.84
    assert page.locator(".steps:visible").count() == boxes.count()
    assert not page.locator("#injected").count()
