"""What `datalog.Layer` costs beside a LeNet, in one step of training on sums of MNIST digits.

Times are forward and backward, on random images. With `--mnist`, each size is trained as well.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from _measure import print_table

from mollifier import datalog

sys.path.append(str(Path(__file__).parents[1] / "examples" / "datalog"))
import mnist_addition as example

FLAT = "sum(S) :- a(A), b(B), c(C), d(D), S is 10 * (A + C) + B + D."


def seconds(work: Callable[[], object], device: str, clock: Callable[[], float]) -> float:
    times = []
    for _ in range(30):
        start = clock()
        work()
        if device.startswith("cuda"):
            torch.cuda.synchronize(device)
        times.append(clock() - start)
    return statistics.median(times)


def costs(size: str, device: str, clock: Callable[[], float]) -> list[object]:
    digits, start = 2 if size == "flat" else int(size), clock()
    if size == "flat":
        inputs = dict.fromkeys("abcd", datalog.OneOf(range(10)))
        layer = datalog.Layer(FLAT, inputs, {"sum": range(199)}).to(device)
    else:
        layer = example.adder(digits).to(device)
    building = clock() - start
    pairs, sums = example.dealt(torch.randn(2000, 1, 28, 28), torch.randint(10, [2000]), digits)
    pairs, sums = (each.to(device) for each in next(example.batches(pairs, sums, 1)))
    network = example.lenet().to(device, memory_format=torch.channels_last)
    images = pairs.flatten(0, 2)
    read = network(images).detach().requires_grad_()

    def loss() -> torch.Tensor:
        if size != "flat":
            return example.loss_of(lambda _: read, layer, pairs, sums)
        given = dict(zip("abcd", read.view(-1, 4, 10).unbind(1), strict=True))
        return -layer.log_probabilities(**given)["sum"][:, 99].mean()

    theirs = seconds(lambda: network(images)[:, 0].sum().backward(), device, clock)
    ours = seconds(lambda: loss().backward(), device, clock)
    times = [f"{1000 * each:.2f} ms" for each in (theirs, ours)]
    return [size, f"{building:.1f} s", len(images), *times, f"{ours / theirs:.2f}"]


def trained(path: str, sizes: list[str], seeds: int) -> Iterator[list[object]]:
    for digits in (int(size) for size in sizes if size != "flat"):
        start = time.perf_counter()
        read = [example.main(path, digits, seed=seed) for seed in range(seeds)]
        each = (time.perf_counter() - start) / seeds
        yield [digits, f"{statistics.mean(read):.2%}", f"{min(read):.2%}", f"{each:.0f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["1", "2", "flat", "4", "15", "100"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    parser.add_argument("--mnist", metavar="NPZ", help="train on these images too, on the CPU")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    rows = (costs(size, options.device, clock) for size in options.sizes)
    print_table(["digits", "built in", "images", "network", "layer", "layer / network"], rows)
    if options.mnist:
        rows = [*trained(options.mnist, options.sizes, options.seeds)]
        print_table(["digits", "read correctly", "worst seed", "training"], rows)


if __name__ == "__main__":
    main()
