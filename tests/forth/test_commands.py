"""`mollifier forth`, its files and its limits."""

import json
import random
import resource
import signal
import subprocess
import sys
import time

import pytest

from mollifier import MollifierError, forth, reproduce
from mollifier.reproduce._forth import addition, sorting


def test_from_a_sketch_to_a_model_and_back_to_code(cli, sketches, write_examples, tmp_path):
    model, test = tmp_path / "model", write_examples("test", sorting(5, 30, random.Random(0)))
    data = ["--train", sketches / "sort.jsonl", "--out", model]
    training = cli("forth", "train", sketches / "sort-compare.d4", *data, "--json").json
    assert training["epochs"] > 0 < training["seconds"]
    scores = cli("forth", "evaluate", model, "--test", test, "--json").json
    assert scores == {"examples": 5, "exact": 1, "cells": 1, "failed": 0}
    assert cli("forth", "run", model, "--stack", "2 1 3 3", "--json").json == {"stack": [3, 2, 1]}
    [slot] = cli("forth", "explain", model, "--json").json["slots"]
    assert {"input": [9, 0], "decision": "SWAP", "seen": [9, 0] not in slot["unseen"]} in slot[
        "table"
    ]
    (tmp_path / "plain.fs").write_text(cli("forth", "explain", model, "--code").out)
    assert cli("forth", "run", tmp_path / "plain.fs", "--stack", "[2, 1, 3, 3]").out == "3 2 1\n"
    assert cli("forth", "trace", model, "--stack", "1 2 2", "--json").json[-1]["stack"] == [2, 1]
    assert cli("forth", "trace", model, "--stack", "1 2 2").out.endswith("2 1 | \n")
    question = ["--stack", "? 4 2", "--output", "9 4", "--json"]
    assert cli("forth", "invert", model, *question).json == {"stack": [9, 4, 2]}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "plain.fs", "test"]


def test_invert_says_when_it_finds_nothing(cli, tmp_path):
    (tmp_path / "p.fs").write_text("2*")
    done = cli("forth", "invert", tmp_path / "p.fs", "--stack", "?", "--output", "3", "--json")
    assert (done.status, json.loads(done.out)) == (1, {"stack": None})
    assert "No input" in done.err


def test_numbers_of_thousands_of_digits_are_printed(cli, tmp_path):
    (tmp_path / "p.fs").write_text("1 5000 0 DO 10 * LOOP")
    assert cli("forth", "run", tmp_path / "p.fs").out == "1" + "0" * 5000 + "\n"


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (["--out", "missing/model"], "cannot write"),
        (["--out", "."], "folder"),
        (["--out", "sketch.d4"], "overwrite the input sketch.d4"),
        (["--out", "model", "--sharpen"], "--engine reference"),
        (["--out", "model", "--learning-rate", "nan"], "above 0"),
        (["--out", "model", "--device", "tpu"], "unknown device"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(
    cli, sketches, tmp_path, monkeypatch, extra, words
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sketch.d4").write_text("{ static -> choose DROP NIP }")
    done = cli("forth", "train", "sketch.d4", "--train", sketches / "sort.jsonl", *extra)
    assert (done.status, done.out) == (2, "")
    assert words in done.err
    assert [path.name for path in tmp_path.iterdir()] == ["sketch.d4"]


def test_control_c_keeps_the_best_model_so_far(sketches, write_examples, tmp_path):
    examples = [forth.Example(e.input, e.output[::-1]) for e in addition(200, 4, random.Random(0))]
    model, checkpoint = tmp_path / "model", tmp_path / "model.checkpoint"
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from mollifier.cli import main; raise SystemExit(main())"
    )
    data = ["--train", write_examples("train", examples), "--out", model, "--search", "off"]
    command = [sys.executable, "-c", script, "forth", "train", sketches / "add-choose.d4", *data]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not checkpoint.exists():
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert "--resume" in process.stderr.read()
    assert process.returncode == 130
    assert forth.Sketch.load(model).trained
    assert checkpoint.exists()


@pytest.mark.parametrize(
    "text",
    [
        '{"input": [2, -1, 2], "output": [2, -1]}\n{"input": [], "output": []}',
        '\ufeff{"Output": [2.0, -1], "Input": ["2", -1, 2]}\r\n\r\n{"input":[],"output":[]},\r\n',
        "# y\tx\n[2 -1]\t[2 -1 2]\n[]\t[]\n",
        "x\t# y\tnote\n[2 -1 2]\t[2 -1]\tchecked\n[]\t[]\t\n",
        "[2, -1]   [ 2, −1, +2 ]\n\t\n# a remark\n[] []",
        'input,output\n"[2, -1, 2]","[2, -1]"\n,\n[],[]',
    ],
)
def test_example_files_read_alike_however_they_were_saved(text, tmp_path):
    (tmp_path / "file").write_bytes(text.encode())
    expected = [forth.Example((2, -1, 2), (2, -1)), forth.Example((), ())]
    assert forth.read_examples(tmp_path / "file") == expected


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"input": [1]}', '"output" is missing'),
        ('{"input": 1, "output": []}', '"input" is not a list'),
        ('{"input": [1.5], "output": []}', "'1.5'"),
        ('{"input": [true], "output": []}', "'true'"),
        ('{"input": [1], "outp', "not JSON"),
        ('{"input": ' + "[" * 100_000, "not JSON"),
        ("[1 x]\t[2]", "'x'"),
        ("[1 2]", "not an example"),
        ('[{"input": [], "output": []}]', "not JSON Lines"),
    ],
    ids=range(9),
)
def test_a_bad_example_is_reported_with_its_line(line, words, tmp_path):
    (tmp_path / "file").write_text(f"[1]\t[1]\n\n{line}\n")
    with pytest.raises(MollifierError, match=f"file:3: .*{words}"):
        forth.read_examples(tmp_path / "file")


DOUBLING_MACROS = " ".join(f"MACRO: M{n + 1} M{n} M{n} ;" for n in range(60))
CHAINED_MACROS = " ".join(f"MACRO: M{n + 1} M{n} ;" for n in range(5000))


@pytest.mark.parametrize(
    ("source", "setting"),
    [
        ("1 DROP " * 100_001, "--max-words"),
        (f"MACRO: M0 ; {DOUBLING_MACROS} M60", "--max-words"),
        (f"MACRO: M0 ; {CHAINED_MACROS} M5000", "--max-nesting"),
        ("1 IF " * 50_000, "--max-nesting"),
        ("CREATE A 99999999999999 ALLOT", "--max-cells"),
        ("BEGIN 1 AGAIN", "--max-cells"),
        (": F F ; F", "--max-cells"),
        ("2 BEGIN DUP * AGAIN", "--max-bits"),
        ("1 BEGIN DUP 2* AGAIN", "--max-steps"),
        ("{ static -> permute " + " ".join(f"D-{n}" for n in range(1, 20)) + " }", "--max-width"),
    ],
    ids=range(10),
)
def test_a_runaway_program_is_refused_within_small_means(source, setting, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    (tmp_path / "p.fs").write_text(source)
    command = [sys.executable, "-m", "mollifier", "forth", "run", tmp_path / "p.fs"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, check=False)
    assert done.returncode == 2
    assert setting in done.stderr


@pytest.mark.parametrize(
    ("source", "setting"),
    [
        ("{ observe D0 -> linear 9999999999 -> choose 1 2 }", "--max-parameters"),
        ("BEGIN { static -> choose NOP 1+ } AGAIN", "--max-soft-steps"),
        (": F { static -> choose NOP NOP } F ; F", "--max-soft-depth"),
        ("BEGIN { static -> choose DUP NOP } AGAIN", "--max-forks"),
    ],
)
def test_a_runaway_sketch_is_refused(source, setting):
    limits = forth.Limits(max_soft_steps=3000, max_soft_depth=50, max_forks=10)
    with pytest.raises(MollifierError, match=setting):
        forth.train(forth.Sketch(source, limits=limits), [([1], [1])])


def test_reproduce_sets_our_figures_beside_the_thesis(shared, monkeypatch):
    monkeypatch.setenv("MOLLIFIER_DATA", str(shared / "data"))
    rows = reproduce.run("sort", only="compare, trained on length 3", seeds=1)
    assert [(row.thesis, row.ours) for row in rows] == [(1, 1), (1, 1), (None, 1)]
    assert [row.ours for row in reproduce.run("add", only="the data of")] == [5]


def test_reproduce_draws_its_figures(tmp_path, monkeypatch):
    monkeypatch.setattr("mollifier.reproduce.optimisations._LENGTHS", (2, 3))
    pytest.importorskip("matplotlib")
    transitions, *steps = reproduce.run("optimisations", only="both", plots=tmp_path)
    assert transitions.thesis == 15
    assert [row.ours for row in steps] == sorted({row.ours for row in steps})
    assert (tmp_path / "optimisations.png").exists()


def test_the_baseline_fits_its_own_length_and_no_other(monkeypatch):
    monkeypatch.setattr("mollifier.reproduce._seq2seq._EPOCHS", 40)
    rows = reproduce.run("sort", only="seq2seq, 16 examples")
    assert rows[0].metric.endswith("length 8")
    assert rows[0].ours < rows[1].ours
