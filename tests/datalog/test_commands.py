"""The `datalog` commands that train and use a model, and their JSON."""

import csv
import json
import subprocess
import sys

import pytest

from mollifier import datalog


def test_train_says_what_it_read_and_writes_one_file(cli, table, world, tmp_path):
    stored, missing = world(0)
    out = tmp_path / "m.mollifier"
    run = cli(
        "datalog", "train", table(stored), "--test", table(missing, "t.tsv"), "--out", out, "--json"
    )
    assert (run.json["facts"], run.json["entities"], run.json["relations"]) == (len(stored), 150, 4)
    assert run.json["seconds"] > 0
    assert run.json["test"]["mrr"] > 0.95
    assert run.err.startswith(f"Read {len(stored)} facts about 150 entities in 4 relations")
    assert {path.name for path in tmp_path.iterdir()} == {"facts.tsv", "t.tsv", "m.mollifier"}


@pytest.mark.parametrize("out", ["missing/model", ".", "facts.tsv"])
def test_a_bad_out_is_refused_before_training(cli, table, world, tmp_path, out):
    run = cli("datalog", "train", table(world(0)[0]), "--out", tmp_path / out)
    assert run.status == 2
    assert run.err.startswith("error: ")


@pytest.mark.parametrize(
    ("command", "option"),
    [("predict", "--add"), ("predict", "--graph"), ("predict", "--labels"), ("report", "--test")],
)
def test_no_command_writes_over_its_input(cli, model_file, table, command, option):
    path = table([("town1", "in", "land1")])
    run = cli("datalog", command, model_file, option, path, "--out", path)
    assert (run.status, path.read_text()) == (2, "town1\tin\tland1\n")
    assert "would overwrite the input" in run.err


def test_evaluate(cli, model_file, table, world):
    result = cli("datalog", "evaluate", model_file, "--test", table(world(0)[1]), "--json").json
    assert result["triples"] == 12
    assert 0.9 < result["hits@1"] <= result["mrr"] <= result["hits@3"] <= result["hits@10"] == 1
    assert result["seconds"] > 0


def test_evaluate_warns_of_leaks(cli, model_file, table, world):
    run = cli("datalog", "evaluate", model_file, "--test", table(world(0)[0][:5]), "--json")
    assert run.json["leaked"] == 5
    assert "warning: 5 of 5 test facts leak" in run.err


def test_ask_prints_a_proof_tree(cli, model_file, table):
    added = table([("Zoë", "livesIn", "town1")])
    run = cli("datalog", "ask", model_file, "citizenOf('Zoë', X)", "--add", added, "--top", 1)
    assert "by the rule citizenOf(X, Y) :- livesIn(X, Z), in(Z, Y)" in run.out
    assert "├─ livesIn(Zoë, town1)  [fact]" in run.out
    assert "└─ in(town1, land1)  [fact]" in run.out


def test_a_file_of_queries_gets_a_line_each_even_after_a_bad_one(cli, model_file, table):
    queries = table([("town1", "in", "?"), ("nowhere", "in", "?"), ("?", "in", "land1")])
    run = cli("datalog", "ask", model_file, "--queries", queries, "--top", 1, "--json")
    first, second, third = map(json.loads, run.out.splitlines())
    assert (first["query"], first["answers"][0]["entity"]) == ("in(town1, X)", "land1")
    assert first["answers"][0]["proofs"][0]["facts"] == [["town1", "in", "land1"]]
    assert (second["answers"], third["answers"][0]["stored"]) == ([], True)
    assert run.status == 2
    assert "facts.tsv:2" in run.err


def test_predict_keeps_names_as_text(cli, model_file, table, tmp_path):
    name, out = '=HYPERLINK("x", "\x1b[31m")', tmp_path / "found.csv"
    options = ("--add", table([(name, "livesIn", "town1")]), "--relation", "citizenOf", "--top", 13)
    assert cli("datalog", "predict", model_file, *options, "--out", out).status == 0
    rows = list(csv.DictReader(out.read_text(encoding="utf-8-sig").splitlines()))
    assert len(rows) == 13
    assert '\'=HYPERLINK("x", "\\x1b[31m")' in [row["subject"] for row in rows]
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert "\x1b" not in cli("datalog", "predict", model_file, *options).out
    lines = cli("datalog", "predict", model_file, *options, "--json").out.splitlines()
    assert name in [json.loads(line)["subject"] for line in lines]


def test_rules_in_each_format(cli, model_file):
    command = ("datalog", "rules", model_file, "--relation", "citizenOf", "--top", 1)
    assert "\ncitizenOf(X, Y) :- livesIn(X, Z), in(Z, Y).  % " in cli(*command).out
    assert cli(*command, "--format", "anyburl").out.startswith("120\t108\t0.9\tcitizenOf(X,Y) <= ")
    assert cli(*command, "--json").json["rules"][0]["confidence"] == 0.9


def test_the_default_prover_needs_no_pytorch_on_a_sparse_graph(model_file):
    script = (
        "import sys; from mollifier import datalog\n"
        "datalog.load(sys.argv[1]).ask('in(town1, X)'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, model_file]).returncode == 0
    assert len(datalog.load(model_file).facts) > 300
