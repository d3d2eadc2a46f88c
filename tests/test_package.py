"""The package as a whole: its public names, what it imports, and the demo."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("package", ["forth", "datalog", "reproduce"])
def test_each_public_name_exists_and_is_documented(package):
    module = importlib.import_module(f"mollifier.{package}")
    manual = "".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))
    for name in module.__all__:
        assert getattr(module, name) is not None
        assert name in dir(module)
        assert re.search(rf"`{name}\b", manual), name


def test_help_imports_no_numeric_library():
    command = [sys.executable, "-X", "importtime", "-m", "mollifier", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "datalog" in run.stdout
    assert not re.search(r"\b(torch|numpy|numba|polars)\b", run.stderr)


def test_the_demo_fills_completes_and_sorts(cli):
    results = cli("demo", "--json").json
    cells = {(cell["subject"], cell["column"]): cell for cell in results["fill"]["cells"]}
    assert cells["flat13", "heating"]["value"] == "heat pump"
    assert len(cells) == 3
    assert all(cell["rules"] for cell in cells.values())
    assert results["forth"]["output"] == sorted(results["forth"]["input"], reverse=True)
    answers = [query["answers"][0] for query in results["datalog"]["queries"]]
    assert [answer["entity"] for answer in answers] == ["africa", "portuguese", "vienna"]
    assert all(answer["proofs"] and not answer["stored"] for answer in answers)
