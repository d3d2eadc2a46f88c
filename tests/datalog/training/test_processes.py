"""Training shared between two processes on this machine."""

import json
import os
import socket
import subprocess
import sys

import pytest

from mollifier import datalog

# The second process dies in its third step, as if it had been killed.
DYING = """
import os, sys
from mollifier.cli import main
from mollifier.datalog._evidence.paths import learner as rule_learner

rule_learner._EXAMPLES_IN_A_STEP = 1
step = rule_learner.RuleLearner.step
if os.environ.get("RANK") == "1":
    rule_learner.RuleLearner.step = lambda it: os._exit(9) if len(it._finished) == 4 else step(it)
sys.exit(main())
"""


@pytest.fixture
def loopback():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    interface = "lo0" if sys.platform == "darwin" else "lo"
    names = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": interface}
    return os.environ | names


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
    assert (first.returncode, second.returncode) == (2, 9)
    assert "error: lost contact with another process" in errors[0]
    assert "Traceback" not in errors[0]
    assert not out.exists()
    resumed = subprocess.run([*command, "--resume"], capture_output=True, text=True, timeout=240)
    assert "Resuming from" in resumed.stderr
    assert datalog.load(out).ask("citizenOf(p0, X)") == model.ask("citizenOf(p0, X)")
