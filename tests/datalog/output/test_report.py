"""The report and the notebook fragments: as markup, and as a person uses them in Chromium."""

import csv
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest

from mollifier import datalog
from mollifier._runtime.workers import ALONE
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._language.parser import parse_program, parse_rules
from mollifier.datalog._output.report import lists, quality
from mollifier.datalog._output.report.rows import Rows
from mollifier.datalog._output.report.sentences import Sentences

MARKUP = "</title></script><b id=injected>\"'&amp;{{ 7*7 }}"
CITIZEN = f"citizen{MARKUP}"
LABELS = {"p0": f"Zoë{MARKUP}", "p1": "right\u202eleft", "p2": "Mary", "p3": "Mary"}
LABELS |= {"p4": "O\u2019Brøin"}
LABELS |= {"citizenOf": f"X is a {CITIZEN} of Y"}
FLATS = Path(datalog.__file__).parents[1] / "examples/datalog/flats.csv"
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
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quality, "FEWEST", 12)  # As many as there are test facts.
        used.report(path, test=world(0)[1], top=20, missing=40, threads=1)
    return path


@pytest.fixture(scope="module")
def flats(tmp_path_factory):
    """The bundled table with a rent ten times too high, its model, and its report."""
    folder = tmp_path_factory.mktemp("flats")
    source = folder / "flats.csv"
    source.write_text(FLATS.read_text().replace(",82,1235", ",82,12350"))
    model = datalog.train(source, threads=1)
    model.report(folder / "flats.html", threads=1)
    return source, model, folder / "flats.html"


def test_the_page_is_self_contained_and_users_text_stays_text(report):
    page = Page(report.read_text("utf-8"))
    assert page.tags.count("script") == 1
    assert ("id", "injected") not in page.attributes
    assert not [v for k, v in page.attributes if k in ("src", "href") and not v.startswith("#")]
    assert f"Zoë{MARKUP} is a {CITIZEN} of land" in page.text
    assert "\u202e" not in report.read_text("utf-8")


def test_the_page_holds_the_models_own_figures(used, world, report):
    text, tested = text_of(report), used.evaluate(world(0)[1])
    assert f"{tested.mrr:.3f} test MRR, of 12 facts" in text
    assert f"The first answer is right {tested.hits[1]:.0%} of the time (12 tried)" in text
    worth = [*used.predict(top=None, min_probability=0.25, missing=40, relation="citizenOf")]
    assert f"{len(worth)} predictions are worth checking" in text
    assert "lacks about 40 facts" in text
    assert "Mary [p2] is a" in text
    assert "another graph" not in text
    rule = used.rules()[0]
    assert f"{rule.correct} of {rule.predictions}" in text
    assert all(f"{mrr:.3f}" in text for _, mrr in used.summary.curve)
    for claimed, true, facts in used.summary.calibration:
        said = f"Claimed {claimed:.0%}, true {true:.0%}, of about {round(facts):,}"
        assert (said in text) == (facts >= 5)


def test_a_relation_that_others_crowd_out_has_its_own_predictions(used, monkeypatch):
    monkeypatch.setattr(lists, "LISTED", 1)
    monkeypatch.setattr(lists, "THRESHOLDS", (0, 0.25))
    options = used._options(5, 0, missing=40)
    found = lists.predictions(used._answerer, used._links(None), options, ALONE)
    assert {entry.found.relation for entry in found.entries[:5]} == {"citizenOf"}
    assert {entry.found.relation for entry in found.entries[5:]} - {"citizenOf"}
    assert (found.tallies["citizenOf"].worth, found.tallies["citizenOf"].is_cut) == (5, True)


def test_every_rule_of_a_shown_proof_is_listed_with_how_often_it_is_right(report, flats):
    for path in (report, flats[2]):
        markup = path.read_text("utf-8")
        used = re.findall(r'href="#rules\?rule=(\d+)">This rule is (right \d+ of \d+)', markup)
        assert len(used) == markup.count("This rule is") > 5
        for number, record in used:
            assert record in markup.split(f'id="rule-{number}"')[1].split("</summary>")[0]


def test_a_cell_reads_with_its_row_and_has_the_probability_that_ask_gives(flats):
    _, model, path = flats
    text, markup = text_of(path), path.read_text("utf-8")
    for row, column in (("flat22", "district"), ("flat27", "heating"), ("flat3", "rent")):
        answer = model.ask(f"{column}({row}, X)")[0]
        assert f"{row}, {column} is empty: {answer.entity} {answer.probability:.0%}" in text
    assert "row 22 kind flat heating heat pump built 2009" in text
    doubt = model.audit(top=1)[0]
    assert f"flat1, rent is 12350; likelier: {doubt.instead[0].text}" in text
    assert doubt.reasons[0] in text
    assert re.findall(r"<h3 .*?>(.*?) <", markup).count("flats · rent") == 2
    assert "Predictions" not in text
    assert "MRR" not in text


def test_an_estimate_is_written_as_its_column_is_and_a_row_is_named_by_its_key(tmp_path):
    lines = [f"{n}.0{n % 9 + 1}.2020;{n}00,50;{n % 2}" for n in range(13, 29)]
    (tmp_path / "sales.csv").write_text("\n".join(["day;price;shop", *lines]))
    rows = Rows(datalog.read(tmp_path / "sales.csv").tables, str)
    assert rows.estimate("price", "1350.5") == "1350,50"
    assert [rows.estimate("day", each) for each in ("2020-03-04", "2020")] == ["04.03.2020", "2020"]
    assert rows.at("price", 1)[:3] == ("sales row 2", 2, [("day", "14.06.2020"), ("shop", "0")])


def test_a_columns_rules_are_listed_with_their_counts_and_read_back(flats, tmp_path):
    source, model, _ = flats
    rows = [row for row in csv.DictReader(source.read_text().splitlines()) if row["heating"]]
    own = [rule for rule in model.rules(relation="heating", top=None) if rule.kind == "cells"]
    bounds = [
        re.fullmatch(r"heating\(X, stove\) :- built\(X, V\), V =< (\d+)", r.rule) for r in own
    ]
    rule, bound = next(
        (rule, int(found[1])) for rule, found in zip(own, bounds, strict=True) if found
    )
    old = [row["heating"] for row in rows if row["built"] and int(row["built"]) <= bound]
    assert (rule.correct, rule.predictions) == (old.count("stove"), len(old))
    program = model.rules().prolog()
    assert f"% {rule.rule}.  % cells" in program
    predicates = {atom.predicate for rule in parse_rules(program, "") for atom in rule.body}
    assert set() < predicates <= set(model.facts.relations)


def test_a_model_that_was_cut_short_says_so_first_and_gives_no_figure_from_one_fact(tmp_path):
    old = datalog.load(Path(__file__).parents[1] / "saving/format-1.mollifier")
    one = {"quality": {"parent": (1, 1.0)}, "first_right": {"parent": 1.0}, "curve": [("rules", 1)]}
    summary = replace(old.summary, stopped="time", **one)
    replace(old, _learned=replace(old._learned, summary=summary)).report(tmp_path / "a.html", top=1)
    main = " ".join(Page((tmp_path / "a.html").read_text("utf-8").split("<main>")[1]).text.split())
    assert main.startswith("Training was cut short by its time limit")
    overview = main.split("After a review")[0]
    assert "--resume" in overview
    assert "Too few validation facts were ranked (1)" in overview
    assert "100%" not in overview
    assert "1.000" not in overview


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
    summary = replace(old.summary, quality={"parent": (40, 0.625)})  # As larger ones of it have.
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
    say = Sentences(Facts.of([("a", relation, "b")]), str, Rows([], str))
    assert "".join(text for _, text in say.fact(("a", relation, "b"))) == sentence


def test_a_noun_that_may_name_the_subject_is_not_given_a_direction():
    facts = Facts.of([("tom", "father", "ann"), ("tom", "father", "bob")])
    say = Sentences(facts, str, Rows([], str))
    [rule] = parse_rules("father(X, Y) :- father(X, bob), other(Y).", "")
    words = "".join(text for _, text in say.rule(rule))
    assert words == "If X → father → bob and other(Y), then X → father → Y"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("area(X, V), V > 30, V =< 52", "X's area is over 30 and at most 52"),
        (r"\+ kind(X, flat), \+ built(X, _)", "X's kind is not flat and X's built is empty"),
        ("kind(X, T), has_word(T, old)", "X's kind is a text with old"),
        (
            "aggregate_all(count, kind(Z, X), V), V > 2",
            "the count of cases where Z's kind is X is over 2",
        ),
    ],
)
def test_a_columns_rule_reads_as_a_sentence(flats, body, words):
    facts = flats[1].facts
    [rule] = parse_program(f"heating(X, gas) :- {body}.", "")
    pieces = Sentences(facts, str, Rows(facts.tables, str)).rule(rule)
    said = "".join(text for _, text in pieces).replace("\u2019", "'")
    assert said == f"If {words}, then X's heating is gas"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def tab(browser):
    """Opens a report on a phone, in a browser with no marks kept."""
    with browser.new_context(viewport={"width": 390, "height": 844}, offline=True) as context:
        errors = []

        def open_tab(path, view=""):
            page = context.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(f"{path.as_uri()}#{view}")
            return page

        yield open_tab
    assert not errors


def rows(page):
    claims = page.locator(".entries > li:visible").locator(".claim, summary > .sentence")
    return [" ".join(text.split()) for text in claims.all_text_contents()]


def downloaded(page, path):
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    download.value.save_as(path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_search_keeps_its_results_in_sight_and_back_keeps_ones_place(tab, report):
    page = tab(report)
    search = page.get_by_role("searchbox")
    page.evaluate("scrollTo(0, 9999)")
    search.press_sequentially("ZOE citizen")
    [by_label] = rows(page)
    assert by_label.startswith("Zoë")
    assert 0 < page.locator(".entries > li:visible").first.bounding_box()["y"] < 500
    page.get_by_role("link", name="Rules").click()
    assert not rows(page)
    search.fill("o'broin")
    page.get_by_role("link", name="Predictions that match").click()
    assert [row[:7] for row in rows(page)] == [LABELS["p4"]]
    for typed in ("o'broin", "ZOE citizen", "ZOE citizen", ""):
        page.go_back()
        assert search.input_value() == typed
    assert page.evaluate("scrollY") > 0

    page.get_by_role("link", name="Predictions").first.click()
    entry = page.locator(".entry:visible").nth(8)
    entry.locator(".claim").click()
    link = entry.locator(".record").first
    link.focus()
    place, record = link.bounding_box()["y"], link.inner_text().removeprefix("This rule is ")
    link.press("Enter")
    assert record in page.locator("#rules [open] > summary:focus").inner_text()
    page.go_back()
    assert page.locator(".record:focus").bounding_box()["y"] == place


def test_counts_agree_and_a_threshold_says_what_is_cut(tab, used, report, tmp_path):
    page = tab(report)
    for view in ("predictions", "doubts"):
        page.goto(report.as_uri())
        tile = page.locator(f".tiles [href='#{view}'] b")
        promised = tile.inner_text()
        tile.click()
        counts = page.locator(f"nav [data-view={view}] span, #{view} h2 output")
        assert counts.all_inner_texts() == [promised] * 2 == [str(len(rows(page)))] * 2
        assert not page.locator(".cut:visible").count()
    page.get_by_label("Relation", exact=True).select_option("livesIn")
    assert "p50 lives in land0" in rows(page)
    assert all(" lives in " in row for row in rows(page))

    used.report(tmp_path / "short.html", top=1, missing=40, threads=1)
    page = tab(tmp_path / "short.html", "predictions?relation=citizenOf&least=0.5")
    said = page.locator(".cut:visible").inner_text()
    assert f"holds only {len(rows(page))} of " in said
    assert "--min-probability 0.5" in said


def test_marks_of_two_tabs_outlast_a_reload_and_download_as_a_review(tab, report, tmp_path):
    first = tab(report, "doubts?search=p50+land0+lives")
    second = tab(report, "predictions?search==a+citizen&least=0.5")
    first.get_by_role("button", name="Wrong").last.press("Enter")
    second.locator("footer").get_by_role("button", name="Right").click()
    first.locator("footer output", has_text="1 right, 1 wrong").wait_for()
    second.reload()
    second.get_by_role("searchbox").fill("mary")
    for _ in range(3):
        second.keyboard.press("Tab")
    lines = downloaded(second, tmp_path / "review.csv")
    review = datalog.read(tmp_path / "review.csv")
    assert (list(review), review.negatives) == ([(AWKWARD, "citizenOf", "land1")], [PLANTED])
    unmarked = [row["subject_label"] for row in lines if not row["verdict"]]
    assert unmarked == ["Mary"] * len(rows(second)) != []


def test_repairs_and_typed_values_go_back_into_the_table(tab, flats, tmp_path):
    source, model, path = flats
    page = tab(path, "doubts")
    page.locator(".entry", has_text="flat1, rent").get_by_role("button", name="Repair").click()
    page.get_by_role("link", name="Empty cells").first.click()
    typed = {"flat3": ("rent", "655"), "flat27": ("heating", '=wood, "dry"')}
    for row, (column, value) in typed.items():
        entry = page.locator(".entry", has_text=f"{row}, {column} is empty")
        entry.get_by_role("button", name="Wrong").click()
        entry.get_by_label("The right value").fill(value)
    page.reload()
    page.locator(".entry", has_text="flat22, district").get_by_role("button", name="Right").click()
    assert page.locator("footer output").inner_text() == "1 right, 0 wrong, 3 mended"
    page.keyboard.press("Escape")
    downloaded(page, review := tmp_path / "review.csv")

    cells = typed | {"flat1": ("rent", model.audit(top=1)[0].instead[0].text)}
    cells |= {"flat22": ("district", "Lakeview")}
    filled = datalog.fill(source, review, model=model).cells
    assert {(row, *cell) for row, cell in cells.items()} <= {
        (cell.subject, cell.column, str(cell.value)) for cell in filled if cell.probability == 1
    }
    [table] = datalog.read(source, review).tables  # As `train` reads them.
    added = model.using(add=review)
    for row, (column, value) in cells.items():
        answer = added.ask(f"{column}({row}, X)")[0]
        assert (answer.entity, answer.stored) == (value, True)
        assert table.column(column).cells[table.rows.index_of(row)] == value


CONTRASTS = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const light = (colours) => {
    for (const colour of colours) [pen.fillStyle = colour, pen.fillRect(0, 0, 1, 1)];
    const linear = (c) => (c <= 10 ? c / 3294 : ((c / 255 + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.05 + 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const behind = (e) => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
  const hasText = (e) => [...e.childNodes].some((node) => node.data?.trim());
  const elements = document.querySelectorAll("body :not(script, title, option)");
  return [...elements].filter(hasText).map((e) => {
    const style = getComputedStyle(e), ink = e instanceof SVGElement ? style.fill : style.color;
    const ratio = light(behind(e)) / light([...behind(e), ink]);
    return Math.max(ratio, 1 / ratio);
  });
}"""


def test_the_page_is_legible_on_a_phone_and_a_laptop(tab, report, flats):
    for path in (report, flats[2]):
        page = tab(path, "doubts")
        page.get_by_role("button", name="Wrong").last.click()
        page.evaluate("document.querySelectorAll('details').forEach((e) => e.open = true)")
        for entry in page.locator(".entry:visible").all()[:3]:
            claim, buttons = (entry.locator(s).bounding_box() for s in (".claim", ".verdicts"))
            assert 0 <= buttons["y"] - claim["y"] - claim["height"] < 10
        page.evaluate("document.querySelectorAll('.view').forEach((each) => each.hidden = false)")
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 844})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            boxes = page.locator(".derived:visible")
            assert boxes.evaluate_all("(all) => all.every((e) => e.scrollWidth <= e.clientWidth)")
            drawings = page.locator(".drawing:visible")
            assert drawings.evaluate_all("(all) => all.every((e) => e.getCTM().a >= 0.84)")
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert min(page.evaluate(CONTRASTS)) >= 4.5
        assert not page.locator("#injected").count()
