"""`datalog.Layer` on larger programs: their costs, and what a network learns from outputs alone.

Symbols are scikit-learn's handwritten digits, and operators that are drawn here with noise. Times
are CPU time, and those of an example are forward and backward in batches of 64.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Iterator

import torch
from _measure import print_table
from sklearn.datasets import load_digits
from torch import Tensor, nn

from mollifier import datalog

BATCH = 64
OPERATORS = ["plus", "minus", "times", "over"]
FORMULA = """
term(I, I, V) :- digit(I, V).
term(I, K, V) :- term(I, J, A), op(J, times), K is J + 1, digit(K, B), V is A * B.
term(I, K, V) :- term(I, J, A), op(J, over), K is J + 1, digit(K, B), B > 0, V is A // B.
sum(K, V) :- term(0, K, V).
sum(K, V) :- sum(J, A), op(J, plus), I is J + 1, term(I, K, B), V is A + B.
sum(K, V) :- sum(J, A), op(J, minus), I is J + 1, term(I, K, B), V is A - B.
out(V) :- sum(3, V).
"""
MAZE = """
reach(0, 0) :- open(0, 0).
reach(X, Y) :- reach(A, B), open(X, Y), abs(X - A) + abs(Y - B) =:= 1.
out :- reach({last}, {last}).
"""
SUDOKU = """
clash :- cell(R, C, V), cell(R, D, V), C < D.
clash :- cell(R, C, V), cell(S, C, V), R < S.
clash :- cell(R, C, V), cell(S, D, V), R < S, R // {box} =:= S // {box}, C // {box} =:= D // {box}.
out :- \\+ clash.
"""

Inputs = dict[str, Tensor]


def formula() -> tuple[datalog.Layer, Inputs]:
    digits = [datalog.OneOf((place, digit) for digit in range(10)) for place in range(4)]
    operators = [datalog.OneOf((place, name) for name in OPERATORS) for place in range(3)]
    layer = datalog.Layer(FORMULA, {"digit": digits, "op": operators}, {"out": range(-729, 6562)})
    return layer, {"digit": torch.full((4, 10), 0.1), "op": torch.full((3, 4), 0.25)}


def maze(side: int) -> tuple[datalog.Layer, Inputs]:
    cells = list(itertools.product(range(side), repeat=2))
    layer = datalog.Layer(MAZE.format(last=side - 1), {"open": cells}, {"out": [()]})
    return layer, {"open": torch.full((len(cells),), 0.7)}


def sudoku(box: int) -> tuple[datalog.Layer, Inputs]:
    side = range(box * box)
    cells = [datalog.OneOf((r, c, v) for v in side) for r in side for c in side]
    layer = datalog.Layer(SUDOKU.format(box=box), {"cell": cells}, {"out": [()]})
    return layer, {"cell": torch.full((len(cells), len(side)), 1 / len(side))}


def symbols() -> tuple[Tensor, Tensor]:
    """Images of 8 by 8 in random order. Labels from 10 are the operators."""
    pixels, digits = load_digits(return_X_y=True)
    shapes = torch.zeros(4, 8, 8)
    shapes[:2, 3:5, 1:7] = shapes[0, 1:7, 3:5] = 1
    shapes[2] = torch.eye(8).maximum(shapes[3].copy_(torch.eye(8).flip(0)))
    kinds = torch.arange(720) % 4
    moved = [shapes[kind].roll(torch.randint(-1, 2, (2,)).tolist(), (0, 1)) for kind in kinds]
    drawn = (torch.stack(moved).flatten(1) + 0.2 * torch.randn(720, 64)).clamp(0, 1)
    images = torch.cat([torch.tensor(pixels).float() / 16, drawn])
    order = torch.randperm(len(images))
    return images[order], torch.cat([torch.tensor(digits), 10 + kinds])[order]


def fitted(outputs: int, loss: Callable[[nn.Module, Tensor], Tensor], steps: int) -> nn.Module:
    network = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, outputs))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(steps):
        optimiser.zero_grad()
        loss(network, torch.randint(5000, (BATCH,))).backward()
        optimiser.step()
    return network


def read_from_formulas(layer: datalog.Layer) -> float:
    images, labels = symbols()
    seen, is_digit = torch.arange(len(labels)) < 2000, labels < 10
    digits = torch.multinomial(1.0 * (seen & is_digit), 4 * 5000, True).view(-1, 4)
    operators = torch.multinomial(1.0 * (seen & ~is_digit), 3 * 5000, True).view(-1, 3)
    truth = torch.eye(14)[labels]
    sure, results = layer(digit=truth[digits, :10], op=truth[operators, 10:])["out"].max(1)

    def loss(network: nn.Module, batch: Tensor) -> Tensor:
        batch = batch[sure[batch] > 0]  # A division by zero has no result.
        found = layer.log_probabilities(
            digit=network(images[digits[batch]])[..., :10].softmax(-1),
            op=network(images[operators[batch]])[..., 10:].softmax(-1),
        )
        return nn.functional.nll_loss(found["out"], results[batch])

    scores = fitted(14, loss, steps=400)(images[~seen])
    read = torch.where(is_digit[~seen], scores[:, :10].argmax(1), 10 + scores[:, 10:].argmax(1))
    return (read == labels[~seen]).float().mean().item()


def read_from_mazes(layer: datalog.Layer, cells: int) -> float:
    images, labels = symbols()
    images, is_open = images[labels < 10], labels[labels < 10] % 2 == 0
    mazes = torch.multinomial(1 + 2.0 * is_open[:1400], 5000 * cells, True).view(-1, cells)
    crossed = layer(open=is_open[mazes].float())["out"].round()

    def loss(network: nn.Module, batch: Tensor) -> Tensor:
        found = layer(open=network(images[mazes[batch]])[..., 0].sigmoid())["out"]
        return nn.functional.binary_cross_entropy(found, crossed[batch])

    read = fitted(1, loss, steps=600)(images[1400:])[:, 0] > 0
    return (read == is_open[1400:]).float().mean().item()


PROGRAMS = {
    "formula": (formula, read_from_formulas),
    "maze-6": (lambda: maze(6), lambda layer: read_from_mazes(layer, 36)),
    "maze-8": (lambda: maze(8), lambda layer: read_from_mazes(layer, 64)),
    "sudoku-4": (lambda: sudoku(2), None),
    "sudoku-9": (lambda: sudoku(3), None),
}


def rows(names: list[str], seeds: int) -> Iterator[list[object]]:
    for name in names:
        (build, train), start = PROGRAMS[name], time.process_time()
        layer, example = build()
        row = [name, f"{time.process_time() - start:.1f} s", f"{layer.error:.2g}"]
        batch = {k: each.expand(BATCH, *each.shape).requires_grad_() for k, each in example.items()}
        for _ in range(2):  # The first call loads compiled code.
            start = time.process_time()
            layer.log_probabilities(**batch)["out"].amax(1).sum().backward()
        row.append(f"{1000 * (time.process_time() - start) / BATCH:.2f} ms")
        read = [torch.manual_seed(seed) and train(layer) for seed in range(seeds) if train]
        yield row + ([f"{statistics.mean(read):.1%}", f"{min(read):.1%}"] if read else ["", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--seeds", type=int, default=3, help="0 skips the training")
    options = parser.parse_args()
    header = ["program", "built in", "error", "an example", "new symbols read", "worst seed"]
    print_table(header, rows(options.programs, options.seeds))


if __name__ == "__main__":
    main()
