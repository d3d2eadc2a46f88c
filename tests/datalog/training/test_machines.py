"""Work shared between two machines, which are network namespaces joined by a virtual cable."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from mollifier import datalog

FIRST, SECOND, PORT = "10.77.0.1", "10.77.0.2", "29500"
TRAIN = ["datalog", "train", "facts.tsv", "--out", "model"]
USES = [
    ["datalog", "evaluate", "model", "--test", "test.tsv", "--by-relation"],
    ["datalog", "predict", "model", "--top", "12", "--json"],
    ["datalog", "audit", "model", "--top", "12", "--json"],
]

# The second process stalls in the middle of learning the rules, and says so.
STALLING = """
import os, sys, time
from mollifier.cli import main
from mollifier.datalog._evidence.paths import learner

learner._EXAMPLES_IN_A_STEP = 1
step = learner.RuleLearner.step

def stalling(it):
    if os.environ["RANK"] == "1" and it._finished:
        print("stalled", flush=True)
        time.sleep(240)
    return step(it)

learner.RuleLearner.step = stalling
sys.exit(main())
"""

# The first process waits for the second, which is slow, for longer than silence is allowed.
WAITING = """
import datetime, time
from mollifier._runtime import peers, workers

peers._LONGEST_SILENCE = datetime.timedelta(seconds=3)
with workers.worker_pool(1, distributed=True) as pool:
    for seconds in (4, 240):
        time.sleep(seconds * pool.rank)
        print(pool.gather(pool.rank), flush=True)
"""

# Runs commands, on unequal threads, and notes how many items each machine took. Last, the second
# machine has other facts.
COUNTING = """
import json, os, pathlib, sys
from mollifier._runtime import workers
from mollifier.cli import main

claims, taken = workers._claims, []

def counted(*arguments):
    for place in claims(*arguments):
        taken[-1] += 1
        yield place

workers._claims = counted
for command in json.loads(sys.argv[1]):
    taken.append(0)
    assert main([*command, "--threads", str(1 + int(os.environ["RANK"]))]) == 0
other = ["--remove", "some.tsv"] * int(os.environ["RANK"])
assert main(["datalog", "evaluate", "model", "--test", "test.tsv", *other]) == 2
pathlib.Path("taken.json").write_text(json.dumps(taken))
"""


@dataclass
class Machine:
    rank: int
    folder: Path  # Its own disk.
    holder: int  # The process whose namespaces it is.
    stack: contextlib.ExitStack

    @property
    def entry(self):
        return ["nsenter", f"--target={self.holder}", "--user", "--net", "--preserve-credentials"]

    def ip(self, command):
        subprocess.run([*self.entry, "ip", *command.split()], check=True, capture_output=True)

    def python(self, *arguments):
        place = {"RANK": str(self.rank), "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "cable"}
        process = subprocess.Popen(
            [*self.entry, sys.executable, *arguments],
            env=os.environ | place | {"MASTER_ADDR": FIRST, "MASTER_PORT": PORT},
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        return process


@pytest.fixture
def machines(world, table, tmp_path):
    if missing := [tool for tool in ("unshare", "nsenter", "ip") if not shutil.which(tool)]:
        pytest.skip(f"network namespaces need {missing[0]}")
    with contextlib.ExitStack() as stack:

        def machine(rank, *unshare):
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            command = [*unshare, "--net", "sh", "-c", "echo; cat"]
            holder = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
            if not holder.stdout.readline():
                pytest.skip(f"this machine allows no network namespaces: {holder.stderr.read()}")
            (tmp_path / str(rank)).mkdir()
            for rows, name in zip(world(0), ["facts.tsv", "test.tsv"], strict=True):
                table(rows, f"{rank}/{name}")
            return Machine(rank, tmp_path / str(rank), holder.pid, stack)

        first = machine(0, "unshare", "--user", "--map-root-user")
        second = machine(1, *first.entry, "unshare")
        try:
            first.ip(f"link add cable type veth peer name cable netns {second.holder}")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"this machine allows no virtual cable: {error.stderr.decode()}")
        for each, address in [(first, FIRST), (second, SECOND)]:
            each.ip(f"address add {address}/30 dev cable")
            each.ip("link set cable up")
            each.ip("link set lo up")
        yield first, second


def test_a_killed_run_resumes_and_all_commands_answer_as_one_process_does(
    machines, model, cli, table
):
    first, second = machines
    survivor, victim = (each.python("-c", STALLING, *TRAIN, "--threads=1") for each in machines)
    assert victim.stdout.readline() == "stalled\n", victim.stderr.read()
    victim.kill()
    error = survivor.communicate(timeout=60)[1]
    assert survivor.returncode == 2
    assert error.splitlines()[-1].startswith("error: lost contact with another process")
    assert "Traceback" not in error
    assert "frame #" not in error
    assert [[path.name for path in each.folder.glob("model*")] for each in machines] == [
        ["model.checkpoint"],
        [],
    ]

    model.save(second.folder / "model")  # Where a user would copy the first machine's.
    table(list(model.facts)[:1], "1/some.tsv")
    launchers = [
        each.python(
            *("-m", "torch.distributed.run", "--nnodes=2", f"--node-rank={each.rank}"),
            *(f"--master-addr={FIRST}", f"--master-port={PORT}", "--no-python", sys.executable),
            *("-c", COUNTING, json.dumps([[*TRAIN, "--resume"], *USES])),
        )
        for each in machines
    ]
    (output, notices), (other_output, errors) = (p.communicate(timeout=240) for p in launchers)
    assert [each.returncode for each in launchers] == [0, 0], notices + errors
    assert "Resuming from" in notices
    assert "error: processes 0 and 1 have different inputs" in notices
    assert datalog.load(first.folder / "model").ask("citizenOf(p0, X)") == model.ask(
        "citizenOf(p0, X)"
    )
    with contextlib.chdir(second.folder):
        assert output.partition("\n")[2] == "".join(cli(*command).out for command in USES)
    assert other_output == ""
    for each in machines:
        training, _, *listing = json.loads((each.folder / "taken.json").read_text())
        assert min(training, *listing) > 0


def test_a_slow_machine_is_waited_for_but_not_one_that_is_cut_off(machines):
    survivor, _ = (each.python("-c", WAITING) for each in machines)
    assert survivor.stdout.readline() == "[0, 1]\n", survivor.stderr.read()
    machines[1].ip("link set cable down")
    error = survivor.communicate(timeout=60)[1]
    assert survivor.returncode == 1
    assert "MollifierError: lost contact with another process" in error
