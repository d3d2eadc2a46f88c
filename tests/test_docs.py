"""What the manual points to is there. Its examples are run by the `conftest.py` at the top."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\(([^\s):]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    assert [link for link in links if not leads_somewhere(link)] == []


def test_the_modules_that_are_named_exist():
    folders = ("src", "tests", "benchmarks", "examples")
    files = [f"/{path.as_posix()}" for name in folders for path in (ROOT / name).rglob("*.py")]
    named = {(p.name, n) for p in PAGES for n in re.findall(r"[` ]([\w/]+\.py)\b", prose(p))}
    assert {(p, n) for p, n in named if not any(f.endswith(f"/{n}") for f in files)} == set()
