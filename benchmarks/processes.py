"""What more processes buy: each command under `torchrun`, against one process. One thread each.

    MOLLIFIER_DATA=... python benchmarks/processes.py [--data fb15k-237] [--processes 2]

Times are of whole commands, the launcher included. The machine needs a free core for each process.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from _measure import measure, print_table, splits

from mollifier._runtime.datasets import example

COMMANDS = ("train", "evaluate", "predict", "audit")


def run(processes, *arguments):
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    launcher = [*launcher, "--nproc-per-node", processes] if processes > 1 else []
    return measure([sys.executable, *launcher, "-m", "mollifier", "datalog", *arguments, "--json"])


def commands(data, model):
    train, valid, test = splits(data)
    return {
        "train": ["train", train, "--valid", valid, "--out", model],
        "evaluate": ["evaluate", model, "--test", test, "--known", valid],
        "predict": ["predict", model, "--top", 1000],
        "audit": ["audit", model, "--top", 1000],
    }


def outcome(name, measured):
    """What must not depend on the number of processes."""
    if name == "train":
        return f"validation MRR {measured.json['valid_mrr']:.4f}"
    if name == "evaluate":
        return f"test MRR {measured.json['mrr']:.4f}"
    chances = [json.loads(line)["probability"] for line in measured.output.splitlines()]
    return f"mean probability {sum(chances) / len(chances):.4f}"


def row(name, data, processes, folder):
    runs = [run(n, *commands(data, folder / str(n))[name]) for n in (1, processes)]
    seconds = [f"{each.seconds:.1f}" for each in runs]
    outcomes = " against ".join(dict.fromkeys(outcome(name, each) for each in runs))
    return [name, *seconds, f"{runs[0].seconds / runs[1].seconds:.2f}×", outcomes]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="fb15k-237")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--until", choices=COMMANDS, default="audit", help="the last command")
    options = parser.parse_args()
    names = COMMANDS[: COMMANDS.index(options.until) + 1]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(1, "train", example("datalog/geography.tsv"), "--out", folder / "1")  # It compiles.
        run(1, "predict", folder / "1")
        print_table(
            [options.data, "one process, s", f"{options.processes}, s", "as quick", "result"],
            (row(each, options.data, options.processes, folder) for each in names),
        )


if __name__ == "__main__":
    main()
