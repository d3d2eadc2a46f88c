"""Training on sums of two numbers of two digits: `datalog.Layer` beside DeepProbLog.

Both train the same LeNet on the same images, in batches of one size and on one thread, and both
have compiled the program before the clock starts. The images are random, which changes no time.
The two must agree on every example's probability.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent), str(HERE.parents[1] / "examples" / "datalog")]

from _bench import peers_python  # noqa: E402
from _measure import measure, print_table  # noqa: E402
from mnist_addition import lenet  # noqa: E402

from mollifier import datalog  # noqa: E402

PROGRAM = "sum(S) :- a(A), b(B), c(C), d(D), S is 10 * (A + C) + B + D."
REPEATS = 30  # Of our pass over the examples, which is too short to time alone.


def ours(data: dict) -> tuple[float, torch.Tensor]:
    """Examples a second, and the probabilities before training."""
    inputs = dict.fromkeys("abcd", datalog.OneOf(range(10)))
    layer = datalog.Layer(PROGRAM, inputs, {"sum": range(199)})
    network = data["network"].to(memory_format=torch.channels_last)
    optimiser, clock = torch.optim.Adam(network.parameters()), getattr(time, data["clock"])

    def chances(images: torch.Tensor, sums: torch.Tensor) -> torch.Tensor:
        digits = network(images).view(-1, 4, 10).unbind(1)
        return layer(**dict(zip("abcd", digits, strict=True)))["sum"].gather(1, sums[:, None])

    before = chances(data["images"], data["sums"])
    before.sum().backward()
    batches = [
        *zip(
            data["images"].split(4 * data["batch"]), data["sums"].split(data["batch"]), strict=True
        )
    ]
    start = clock()
    for batch in batches * REPEATS:
        optimiser.zero_grad()
        chances(*batch).log().mean().neg().backward()
        optimiser.step()
    return REPEATS * len(data["sums"]) / (clock() - start), before.detach().flatten()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", type=Path, required=True, help="a folder for the peers")
    parser.add_argument("--examples", type=int, default=64)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    data = {
        "network": lenet(),
        "images": torch.randn(4 * options.examples, 1, 28, 28),
        "sums": torch.randint(100, (options.examples, 2)).sum(1),
        "batch": options.batch,
        "clock": "process_time" if options.cpu_time else "perf_counter",
    }
    python = options.environment / "bin" / "python"
    python = python if python.exists() else peers_python(options.environment)
    with tempfile.TemporaryDirectory() as folder:
        torch.save(data, path := Path(folder) / "data.pt")
        theirs = measure([python, HERE / "deepproblog_addition.py", path]).json
    rate, chances = ours(data)
    torch.testing.assert_close(chances, torch.tensor(theirs["probabilities"]), rtol=1e-3, atol=0)
    row = [f"{rate:,.0f}", f"{theirs['rate']:.1f}", f"{rate / theirs['rate']:.0f}×"]
    print_table(["mollifier, examples a second", "DeepProbLog", "as quick"], [row])


if __name__ == "__main__":
    main()
