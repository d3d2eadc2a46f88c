"""A step of 256 facts of soft unification on a device, beside one CPU thread, on generated graphs.

python benchmarks/soft_devices.py --device cuda
"""

import argparse
import time

import numpy as np
from _measure import print_table

from mollifier import datalog
from mollifier._runtime.compute import torch_threads

# The preset, the entities and the facts.
CASES = [("default", 100, 10_000), ("default", 300, 60_000), ("gntp", 5000, 30_000)]
RELATIONS, BATCHES = 20, 10


def seconds(preset, entities, facts, device):
    rows = np.random.default_rng(0).integers([entities, RELATIONS, entities], size=(facts, 3))
    triples = [(f"e{s}", f"r{r}", f"e{o}") for s, r, o in rows]

    prover = datalog.Prover(triples, preset=preset).to(device)
    with torch_threads(1):
        for batch in range(-2, BATCHES):  # The first two compile, and start the device.
            if batch == 0:
                start = time.perf_counter()
            loss = prover.loss(triples[256 * (batch + 2) :][:256])
            loss.backward()
            loss.item()
    return (time.perf_counter() - start) / BATCHES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device
    times = ([*case, *(seconds(*case, each) for each in ("cpu", device))] for case in CASES)
    print_table(
        ["preset", "entities", "facts", "a batch on the CPU, ms", f"on {device}", "as quick"],
        ([*case, f"{1000 * a:.0f}", f"{1000 * b:.0f}", f"{a / b:.1f}×"] for *case, a, b in times),
    )


if __name__ == "__main__":
    main()
