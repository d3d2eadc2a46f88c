"""Training shared between two processes on this machine."""

import json
import os
import socket
import subprocess
import sys

import pytest

from mollifier import MollifierError, datalog

# The second process dies in its third step, as if it had been killed. Both first check where
# they listen.
DYING = """
import os, pathlib, sys
from mollifier._runtime import peers
from mollifier.cli import main
from mollifier.datalog._evidence.paths import learner as rule_learner

rule_learner._EXAMPLES_IN_A_STEP = 1
step = rule_learner.RuleLearner.step
if os.environ.get("RANK") == "1":
    rule_learner.RuleLearner.step = lambda it: os._exit(9) if len(it._finished) == 4 else step(it)
if "RANK" in os.environ and sys.platform == "linux":
    peers.join()
    own = {path.resolve().name for path in pathlib.Path("/proc/self/fd").iterdir()}
    tables = (path.read_text() for path in pathlib.Path("/proc/net").glob("tcp*"))
    rows = [line.split() for table in tables for line in table.splitlines()]
    listening = {row[1][:-5] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own}
    assert listening == {"0100007F"}, listening  # 127.0.0.1
sys.exit(main())
"""


@pytest.fixture
def loopback():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}


def test_torchrun_gives_the_accuracy_of_one_process(world, table, tmp_path, loopback):
    stored, missing = world(0)
    out, settings = tmp_path / "model", {"evidence": "priors,rules,similar,soft", "epochs": 2}
    command = [
        *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"),
        *("--master-addr", "127.0.0.1", "--master-port", loopback["MASTER_PORT"]),
        *("-m", "mollifier", "datalog", "train", table(stored), "--out", out, "--json"),
        *("--test", table(missing, "test.tsv"), *(f"--set={n}={v}" for n, v in settings.items())),
    ]
    run = subprocess.run(command, env=loopback, capture_output=True, text=True, timeout=240)
    assert run.returncode == 0, run.stderr
    assert run.stderr.count("Read ") == 1
    alone, shared = datalog.train(stored, settings=settings), datalog.load(out)
    assert json.loads(run.stdout)["test"]["mrr"] == pytest.approx(shared.evaluate(missing).mrr)
    assert shared.evaluate(missing).mrr == pytest.approx(alone.evaluate(missing).mrr, abs=0.01)
    mined = [[r for r in each.rules(top=30) if r.kind == "rules"][:5] for each in (alone, shared)]
    assert mined[0] == mined[1]


def test_a_process_in_a_users_own_job_works_alone(world, monkeypatch, caplog):
    for name in ("MASTER_ADDR", "MASTER_PORT"):  # So joining would fail, rather than hang.
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    stored, missing = world(0)
    model = datalog.train(stored, threads=1)
    assert "Give distributed=True" in caplog.text
    assert model.evaluate(missing).mrr > 0.9
    assert len(list(model.predict(top=2))) == 2
    with pytest.raises(MollifierError, match="torchrun, or unset WORLD_SIZE"):
        model.evaluate(missing, distributed=True)


def test_predict_prints_once_and_tune_stops_on_one_clock(
    model_file, world, table, tmp_path, loopback, cli
):
    """The second process is given far more time, as if its clock were slow."""
    predict = ["datalog", "predict", str(model_file), "--top", "3", "--json"]
    tune = ["datalog", "tune", str(table(world(0)[0])), "--out", str(tmp_path / "model"), "--time"]
    code = "from mollifier.cli import main; exit(main({}) or main({}))"
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", code.format(predict, [*tune, seconds])],
            env=loopback | {"RANK": rank, "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank, seconds in [("0", "2"), ("1", "1000")]
    ]
    first, second = (process.communicate(timeout=240)[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert first.startswith(cli(*predict).out + "Saved")
    assert second == ""


def test_a_dead_worker_is_reported_and_the_checkpoint_resumes(
    model, world, table, tmp_path, loopback
):
    out = tmp_path / "model"
    command = [sys.executable, "-c", DYING, "datalog", "train", table(world(0)[0]), "--out", out]
    command += ["--threads", "1"]
    first, second = (
        subprocess.Popen(
            command,
            env=loopback | {"RANK": rank, "WORLD_SIZE": "2"},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    )
    errors = [process.communicate(timeout=240)[1] for process in (first, second)]
    assert (first.returncode, second.returncode) == (2, 9), errors
    assert "error: lost contact with another process" in errors[0]
    assert "Traceback" not in errors[0]
    assert not out.exists()
    resumed = subprocess.run([*command, "--resume"], capture_output=True, text=True, timeout=240)
    assert "Resuming from" in resumed.stderr
    assert datalog.load(out).ask("citizenOf(p0, X)") == model.ask("citizenOf(p0, X)")
