"""No output replaces a source, a verdict or a file of another kind, and no secret is shown."""

import os
import resource
import signal
import sqlite3
import stat
from dataclasses import replace

import pytest

from mollifier import MollifierError, datalog
from mollifier._runtime import outputs
from mollifier._runtime.files import replacing
from mollifier.datalog._output import tables


def refused(run, path, before, cause):
    assert (run.status, path.read_bytes()) == (2, before)
    assert cause in run.err


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "txt", "nt", "cypher"])
def test_predict_replaces_its_own_output_and_no_other(cli, model_file, tmp_path, suffix):
    out = tmp_path / f"a.{suffix}"
    arguments = ("datalog", "predict", model_file, "--relation=citizenOf", "--top=2", "--out", out)
    assert [cli(*arguments).status for _ in range(2)] == [0, 0]
    written = out.read_bytes()
    for other in (b"name,age\nann,3\n", b'{"subject": "tax"}\n', b"<!doctype html>", b"\0\xff"):
        out.write_bytes(other)
        refused(cli(*arguments), out, other, "--force")
    assert cli(*arguments, "--force").status == 0
    assert out.read_bytes() == written


def test_an_audit_and_a_report_are_known_again(cli, model, model_file, tmp_path):
    doubts = model.audit(top=1, relation="in")
    for write in (tables.text, tables.json_lines, tables.review):
        (tmp_path / "doubts").write_text("".join(write(doubts)))
        assert outputs.is_spare(tmp_path / "doubts", tables.LISTS)
    model.report(page := tmp_path / "a.html", top=1)
    assert outputs.is_spare(page, outputs.REPORT)
    page.write_bytes(other := b"<!doctype html><title>Mine</title>")
    refused(cli("datalog", "report", model_file, "--out", page), page, other, "--force")


@pytest.mark.parametrize("suffix", ["tsv", "csv", "jsonl", "parquet"])
def test_read_replaces_only_a_table_of_facts(cli, table, model_file, tmp_path, suffix):
    out = tmp_path / f"out.{suffix}"
    arguments = ("datalog", "read", table([("a", "r", "b")]), "--out", out)
    assert [cli(*arguments).status for _ in range(2)] == [0, 0]
    for other in (b"name,age,town\nann,3,ely\n", model_file.read_bytes()):
        out.write_bytes(other)
        refused(cli(*arguments), out, other, "--force")


@pytest.mark.parametrize(
    ("separator", "encoding", "mark"),
    [
        (",", "utf-8-sig", "{},right"),
        (";", "cp1252", "{};é;"),  # A correction alone.
        ("\t", "utf-16", "{}\t\twrong"),
        (",", "utf-8", "{},,,a note beyond the last column"),
    ],
)
def test_marks_are_kept_however_they_were_saved(
    cli, model_file, tmp_path, separator, encoding, mark
):
    out = tmp_path / "missing.csv"
    arguments = ("datalog", "predict", model_file, "--proofs", 0, "--top", 3, "--out", out)
    cli(*arguments)
    *lines, last = out.read_text("utf-8-sig").replace(",", separator).splitlines()
    out.write_text(
        "\n".join([*lines, mark.format(last[:-2] + separator * ("right" in mark))]), encoding
    )
    before = out.read_bytes()
    refused(cli(*arguments), out, before, "--force")


def test_a_column_that_a_reviewer_added_is_kept(cli, model_file, tmp_path):
    out = tmp_path / "missing.csv"
    arguments = ("datalog", "predict", model_file, "--top", 1, "--out", out)
    cli(*arguments)
    header, row = out.read_text().splitlines()
    out.write_text(before := f"{header},checked\n{row},yes\n")
    refused(cli(*arguments), out, before.encode(), "--force")


@pytest.mark.parametrize(
    "source",
    ["shop.db", "link.db", "sqlite:///shop.db", "sqlite+pysqlite:///file:sh%6Fp.db?uri=true"],
)
def test_not_even_force_replaces_a_database(cli, tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    sqlite3.connect("shop.db").execute("create table t (a)").connection.close()
    (tmp_path / "link.db").symlink_to("shop.db")
    before = (tmp_path / "shop.db").read_bytes()
    run = cli("datalog", "train", source, "--out", "shop.db", "--force")
    refused(run, tmp_path / "shop.db", before, "overwrite the input")


def test_a_folder_keeps_its_tables_and_may_hold_the_model(cli, table, model, tmp_path, monkeypatch):
    monkeypatch.setattr(datalog, "train", lambda *_, **__: model)
    orders = table([("subject", "relation", "object"), ("a", "r", "b")], "Orders.tsv")
    run = cli("datalog", "train", tmp_path, "--out", orders, "--force")
    refused(run, orders, b"subject\trelation\tobject\na\tr\tb\n", "overwrite the input")
    for _ in range(2):
        assert cli("datalog", "train", tmp_path, "--out", tmp_path / "m.mollifier").status == 0


def test_a_checkpoint_replaces_nothing_else(cli, table, world, tmp_path):
    notes = tmp_path / "m.checkpoint"
    notes.write_text("mine")
    run = cli("datalog", "train", table(world(0)[0]), "--out", tmp_path / "m")
    refused(run, notes, b"mine", "checkpoint")


def test_python_keeps_other_files_too(model, table):
    path = table([("a", "r", "b")])
    for write in (model.save, model.report):
        with pytest.raises(MollifierError, match="force"):
            write(path)
    assert path.read_text() == "a\tr\tb\n"
    model.save(path, force=True)
    assert len(datalog.load(path).facts) == len(model.facts)


def test_an_interrupted_model_never_replaces_a_finished_one(
    cli, table, model, tmp_path, monkeypatch
):
    summary = replace(model.summary, stopped="interrupt")
    cut_short = replace(model, _learned=replace(model._learned, summary=summary))
    monkeypatch.setattr(datalog, "train", lambda *_, **__: cut_short)
    out = tmp_path / "m.mollifier"
    arguments = ("datalog", "train", table([("a", "r", "b")]), "--out", out)
    assert [cli(*arguments).status for _ in range(2)] == [130, 130]
    assert not os.path.exists(aside := f"{out}.interrupted")  # noqa: PTH110
    model.save(out)
    out.chmod(0o600)
    before = out.read_bytes()
    assert (cli(*arguments).status, out.read_bytes()) == (130, before)
    assert datalog.load(aside).summary.stopped == "interrupt"
    assert stat.S_IMODE((tmp_path / aside).stat().st_mode) == 0o600


@pytest.mark.parametrize("name", ["model", "model.checkpoint"])
def test_a_half_written_file_is_as_private_as_its_target(tmp_path, name):
    (tmp_path / "model").touch(0o600)
    with replacing(tmp_path / name) as temporary:
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_a_full_disk_is_the_users_to_mend(cli, table, tmp_path, suffix):
    source = table([(f"a{n}", "r", f"b{n * n}") for n in range(20_000)])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        run = cli("datalog", "read", source, "--out", tmp_path / f"out.{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (run.status, list(tmp_path.iterdir())) == (2, [source])
    assert "cannot write" in run.err


@pytest.mark.parametrize(
    "url",
    [
        "jdbc:postgresql://db.invalid/shop?user=ann&password=hunter2",
        "jdbc:sqlserver://db.invalid;user=sa;password={hunter2; hunter2}",
        "jdbc:oracle:thin:ann/hunter2@db.invalid:1521/shop",
        "jdbc:mysql://ann:hunter2@db.invalid/shop",
        "https://ann:hunter2@/hunter2 hunter2@db.invalid/rules.pl",
    ],
)
def test_no_message_shows_a_password(cli, table, tmp_path, url):
    facts, out = table([("a", "r", "b")]), tmp_path / "m"
    for arguments in (
        ("datalog", "read", url),
        ("datalog", "train", facts, "--rules", url, "--out", out),
        ("datalog", "train", facts, "--out", url + "/m"),
        ("datalog", "ask", url, "r(a, X)"),
        ("datalog", "rules", out, url),
        ("forth", "run", url),
    ):
        run = cli(*arguments)
        assert run.status == 2
        assert "hunter2" not in run.out + run.err
    with pytest.raises(MollifierError) as caught:
        datalog.train(facts, rules=url)
    assert "hunter2" not in str(caught.value)


def test_predictions_can_be_read_twice(model):
    found = model.predict(top=3)
    frame = found.to_frame()
    assert len(frame) == len(list(found)) == 3
    assert found.to_frame().equals(frame)
    assert next(found).fact == frame.row(0)[:3]


def test_a_binary_file_with_tabs_by_chance_is_no_table_of_facts(tmp_path):
    (path := tmp_path / "model").write_bytes(b"a\tb\tc\n\0\0\1")
    with pytest.raises(MollifierError, match="is not a table of facts"):
        outputs.guard(path, outputs.FACTS)
