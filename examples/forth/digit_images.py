"""A network learns to read handwritten digits, with no image ever labelled.

All that it is told is the sum of a pair of two-digit numbers, each written as two images. The
sketch knows column addition, and its one slot, the network, must say what each image shows.

    python examples/forth/digit_images.py        (needs scikit-learn, for its bundled images)
"""

import argparse

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from mollifier import forth

SOURCE = """
: READ ( image -- digit ) { reader: observe D0 -> choose 0 1 2 3 4 5 6 7 8 9 } NIP ;
: COLUMN ( a b carry -- carry digit ) >R READ SWAP READ + R> + 10 /MOD SWAP ;
: ADD ( pairs carry count -- digits ) DUP IF 1- >R COLUMN R> SWAP >R ADD R> ELSE DROP THEN ;
0 SWAP ADD
"""


def sums(images: Tensor, digits: Tensor, count: int, length: int) -> tuple[Tensor, list[list[int]]]:
    """Pairs of numbers as images, column by column, and the digits of each pair's sum."""
    picks = torch.randint(len(images), (count, length, 2))
    columns = digits[picks].sum(2).tolist()
    totals = [sum(d * 10**place for place, d in enumerate(reversed(row))) for row in columns]
    return images[picks.flatten(1)], [[*map(int, f"{total:0{length + 1}}")] for total in totals]


def main(steps: int = 600, seed: int = 0) -> tuple[float, float]:
    torch.manual_seed(seed)
    pixels, labels = load_digits(return_X_y=True)
    order = torch.randperm(len(labels))
    images, digits = torch.tensor(pixels).float()[order] / 16, torch.tensor(labels)[order]
    train, test = slice(0, 1400), slice(1400, None)

    reader = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    sketch = forth.Sketch(SOURCE, modules={"reader": reader})
    optimiser = torch.optim.Adam(sketch.parameters(), lr=0.01)
    questions, answers = sums(images[train], digits[train], count=5000, length=2)
    for _ in range(steps):
        batch = torch.randint(len(questions), (64,))
        stack = [*map(forth.Vector, questions[batch].unbind(1)), 2]
        optimiser.zero_grad()
        sketch(stack).loss([answers[index] for index in batch]).backward()
        optimiser.step()

    read = (reader(images[test]).argmax(1) == digits[test]).float().mean().item()
    questions, answers = sums(images[test], digits[test], count=200, length=4)
    results = [sketch.run([*map(forth.Vector, question), 4]) for question in questions]
    added = sum(map(list.__eq__, results, answers)) / len(answers)
    print(f"New images read correctly: {read:.1%}. Sums of four-digit numbers right: {added:.1%}.")
    return read, added


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    main(seed=parser.parse_args().seed)
