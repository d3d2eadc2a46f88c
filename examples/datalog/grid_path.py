"""A network learns to see walls, from nothing but whether each maze can be crossed.

A maze is a grid of handwritten digits, of which the odd ones are walls. The program is recursive:
a path may wind in any direction from the top left corner to the bottom right.

    python examples/datalog/grid_path.py        (needs scikit-learn, for its bundled images)
"""

import argparse
import itertools

import torch
from sklearn.datasets import load_digits
from torch import nn

from mollifier import datalog

SIDE = 4
PROGRAM = f"""
reach(0, 0) :- open(0, 0).
reach(X, Y) :- reach(A, B), open(X, Y), abs(X - A) + abs(Y - B) =:= 1.
crossed :- reach({SIDE - 1}, {SIDE - 1}).
"""


def main(steps: int = 600, seed: int = 0) -> float:
    torch.manual_seed(seed)
    pixels, digits = load_digits(return_X_y=True)
    order = torch.randperm(len(digits))
    images, is_open = torch.tensor(pixels).float()[order] / 16, torch.tensor(digits)[order] % 2 == 0
    train, test = slice(0, 1400), slice(1400, None)

    cells = list(itertools.product(range(SIDE), repeat=2))
    layer = datalog.Layer(PROGRAM, inputs={"open": cells}, outputs={"crossed": [()]})
    mazes = torch.multinomial(1 + 2.0 * is_open[train], 5000 * len(cells), True).view(5000, -1)
    crossed = layer(open=is_open[mazes].float())["crossed"]

    network = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 1), nn.Sigmoid())
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(steps):
        batch = torch.randint(len(mazes), (64,))
        found = layer(open=network(images[mazes[batch]])[..., 0])["crossed"]
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy(found, crossed[batch]).backward()
        optimiser.step()

    seen = network(images[mazes[crossed.argmax()]])[:, 0]
    print(layer.best_proof("crossed", open=seen))
    read = ((network(images[test])[:, 0] > 0.5) == is_open[test]).float().mean().item()
    print(f"New images told from walls correctly: {read:.1%}")
    return read


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    main(seed=parser.parse_args().seed)
