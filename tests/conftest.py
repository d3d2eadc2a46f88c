import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from mollifier._runtime import jit
from mollifier.cli import main

os.environ.setdefault("OMP_NUM_THREADS", "1")  # The test run itself uses several processes.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder beside the checkout that holds real data, for tests that can use it."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the benchmark data is not beside the checkout")
    return folder


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs the `mollifier` command in this process."""

    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session", autouse=True)
def compiled():
    """Tests run the kernels, whatever came before. `test_stand_ins.py` holds stand-ins to those."""
    jit._patience = 0
