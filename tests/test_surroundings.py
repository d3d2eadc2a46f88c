"""The command in awkward surroundings: narrow encodings, full disks, Ctrl-C and quotas."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from numba.core import caching

from mollifier import reproduce
from mollifier._runtime import jit, workers
from mollifier._runtime.compute import find_device

posix = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's devices")


def run(*arguments, start=("-m", "mollifier"), env=(), **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    command = [sys.executable, *start, *arguments]
    return subprocess.run(command, env=os.environ | dict(env), timeout=60, **streams)


@pytest.fixture
def proving(tmp_path):
    (tmp_path / "a.pl").write_text("in('東京', 'é'). city(X) :- in(X, Y).", "utf-8")
    return "datalog", "run", tmp_path / "a.pl", "--query", "city(X)", "--proofs"


def test_what_the_encoding_lacks_is_spelled_out(proving):
    done = run(*proving, env={"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stderr) == (0, b"")
    assert r"`- in(\u6771\u4eac, é)" in done.stdout.decode("cp1252")


@posix
@pytest.mark.parametrize("is_help", [False, True])
def test_a_full_standard_output_is_an_error_in_one_line(proving, is_help):
    with Path("/dev/full").open("w") as full:
        done = run(*(["--help"] if is_help else proving), stdout=full, env={"PYTHONUNBUFFERED": ""})
    assert done.returncode == 2
    assert done.stderr == b"error: cannot use the output: No space left on device.\n"


@posix
@pytest.mark.parametrize(
    "work",
    [
        "try: press()\n    except KeyboardInterrupt as e: raise SystemError from e",  # In a kernel.
        "ctypes.CFUNCTYPE(None)(press)(); time.sleep(50)",  # In the compiler's callback.
        "try: press()\n    finally: press()",  # During the clean-up.
        "atexit.register(press)",
    ],
    ids=["wrapped", "callback", "twice", "exit"],
)
def test_ctrl_c_at_any_moment_ends_the_command_quietly(work):
    code = f"""import atexit, ctypes, signal, sys, time
from mollifier import cli
signal.signal(signal.SIGINT, signal.default_int_handler)
press = lambda: signal.raise_signal(signal.SIGINT)
def work(options):
    {work}
cli.demo._demo = work
sys.exit(cli.main())"""
    done = run("demo", start=("-c", code))
    assert done.returncode in (130, -2)
    assert done.stderr in (b"Interrupted.\n", b"")


@pytest.mark.parametrize(
    ("owner", "method"),
    [(caching._CacheLocator, "ensure_cache_path"), (caching.IndexDataCacheFile, "save")],
    ids=["read-only", "full"],
)
def test_a_kernel_runs_where_it_cannot_be_cached(owner, method, monkeypatch):
    def refuse(*_):
        refusals.append(True)
        raise OSError(errno.ENOSPC, "no room")

    refusals = []
    monkeypatch.setattr(owner, method, refuse)
    assert jit.kernel(lambda x: x + 1)(1) == 2
    assert refusals


def test_threads_follow_the_quota_and_are_divided_among_processes(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 6)
    assert workers.usable_cores.__wrapped__() == 6
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert workers.usable_cores.__wrapped__() == 3


def test_each_process_takes_its_own_gpu_unless_one_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert (find_device("cuda").index, find_device("cuda:1").index) == (2, 1)


def test_a_long_task_name_does_not_widen_the_table(cli, monkeypatch):
    row = reproduce.Row(
        "FB122 " + "/people/person" * 9, "seconds to train and rank", 0.5, 0.01234, 1
    )
    monkeypatch.setattr(reproduce, "run", lambda *_, **__: [row])
    lines = cli("reproduce", "large").out.splitlines()
    assert max(map(len, lines)) <= 80
    assert "".join(lines).count("/") == 18
