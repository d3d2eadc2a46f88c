"""A LeNet learns to read MNIST from the sums of long numbers, with no digit ever labelled.

The 60,000 training images are dealt once into pairs of numbers, and only each pair's sum is kept.
The program is column addition. It takes the true sum as one more input, and gives the probability
that the images add up to it.

    python examples/datalog/mnist_addition.py mnist.npz --digits 15

The file is MNIST as Keras saves it, with the arrays x_train, y_train, x_test and y_test.
"""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from mollifier import datalog

ADDITION = """
carry(0, 0).
carry(J, Out) :- carry(I, In), left(I, X), right(I, Y), sum(I, D),
    D =:= (X + Y + In) mod 10, Out is (X + Y + In) // 10, J is I + 1.
correct :- carry(I, Out), length(I), sum(I, Out).
"""
IMAGES_IN_A_BATCH = 128


def lenet() -> nn.Module:
    def stage(before: int, after: int) -> list[nn.Module]:
        return [nn.Conv2d(before, after, 5), nn.MaxPool2d(2), nn.ReLU()]

    dense = [nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)]
    return nn.Sequential(*stage(1, 6), *stage(6, 16), nn.Flatten(), *dense, nn.Softmax(-1))


def adder(digits: int, carry_in: str = "") -> datalog.Layer:
    """Its inputs have a row for each column of the sum, with the units first."""

    def number(length: int) -> list[datalog.OneOf]:
        return [datalog.OneOf((place, digit) for digit in range(10)) for place in range(length)]

    program = ADDITION.replace("carry(0, 0).", carry_in or "carry(0, 0).") + f"length({digits})."
    inputs = {"left": number(digits), "right": number(digits), "sum": number(digits + 1)}
    return datalog.Layer(program, inputs, outputs={"correct": [()]})


def dealt(images: Tensor, labels: Tensor, digits: int) -> tuple[Tensor, Tensor]:
    """Pairs of numbers as images, and the digits of each pair's sum, one-hot."""
    order = torch.randperm(len(images))[: len(images) // (2 * digits) * 2 * digits]
    columns = labels[order].view(-1, 2, digits).sum(1).tolist()
    totals = [sum(value * 10**place for place, value in enumerate(row)) for row in columns]
    sums = torch.tensor([[*map(int, reversed(f"{total:0{digits + 1}}"))] for total in totals])
    return images[order].view(-1, 2, digits, 1, 28, 28), nn.functional.one_hot(sums, 10).float()


def batches(pairs: Tensor, sums: Tensor, steps: int) -> Iterator[tuple[Tensor, Tensor]]:
    size = -(-IMAGES_IN_A_BATCH // (2 * pairs.shape[2]))
    epochs = (torch.randperm(len(pairs)) for _ in range(steps * size // len(pairs) + 1))
    for batch in torch.cat([*epochs]).split(size)[:steps]:
        yield pairs[batch], sums[batch]


def loss_of(network: Callable, layer: datalog.Layer, pairs: Tensor, sums: Tensor) -> Tensor:
    left, right = network(pairs.flatten(0, 2)).view(*pairs.shape[:3], 10).unbind(1)
    correct = layer.log_probabilities(left=left, right=right, sum=sums)["correct"]
    return -correct.mean() / pairs.shape[2]


def train(
    network: nn.Module, layer: datalog.Layer, pairs: Tensor, sums: Tensor, steps: int
) -> None:
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    for batch in batches(pairs, sums, steps):
        optimiser.zero_grad()
        loss_of(network, layer, *batch).backward()
        optimiser.step()
        schedule.step()


def learned(images: Tensor, labels: Tensor, digits: int, steps: int) -> nn.Module:
    """Inside a long sum, reading every digit five too high fits almost as well as the truth.

    The leading column keeps its carry and so has no such twin. The network starts on that alone.
    """
    network = lenet().to(memory_format=torch.channels_last)
    pairs, sums = dealt(images, labels, digits)
    if digits > 1:
        leading = adder(1, carry_in="0.5::carry(0, 0); 0.5::carry(0, 1).")
        train(network, leading, pairs[:, :, -1:], sums[:, -2:], steps // 10)
    train(network, adder(digits), pairs, sums, steps)
    return network


def mnist(path: str, part: str) -> tuple[Tensor, Tensor]:
    with np.load(path) as arrays:
        images, labels = (torch.from_numpy(arrays[f"{name}_{part}"]) for name in "xy")
    return (images[:, None] / 255 - 0.13) / 0.31, labels.long()


def main(path: str, digits: int = 2, steps: int = 2000, seed: int = 0) -> float:
    torch.manual_seed(seed)
    network = learned(*mnist(path, "train"), digits, steps)
    images, labels = mnist(path, "test")
    with torch.no_grad():
        read = (network(images).argmax(1) == labels).float().mean().item()
    print(f"New images read correctly: {read:.2%}")
    return read


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--digits", type=int, default=2, help="in each of the two numbers")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
