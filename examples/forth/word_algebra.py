"""A BiLSTM and a sketch learn together to answer word problems, from the answers alone.

The model is `Solver`, in src/mollifier/reproduce/algebra.py: it puts a question's numbers and the
reader's vectors in the sketch's heap, and the sketch chooses an order and two operations.

    python examples/forth/word_algebra.py ["a question with three numbers" ...]
"""

import argparse

import torch

from mollifier.reproduce import algebra

QUESTIONS = [
    "A florist had 50 roses . If she sold 15 of them and then later picked 21 more , "
    "how many roses would she have ?",
    "Ada baked 47 cupcakes . If her brother ate 12 of them , how many packages could she make "
    "if she put 5 cupcakes in each package ?",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", nargs="*", default=QUESTIONS)
    questions = parser.parse_args().questions
    problems = [algebra.Problem.from_text(question) for question in questions]

    torch.manual_seed(0)
    torch.set_num_threads(1)
    train, development, test = map(algebra.read_problems, ("train", "dev", "test"))
    solver = algebra.fit(train, development)
    print(f"Test questions answered correctly: {algebra.accuracy(solver, test):.1%}")
    for question, answer in zip(questions, solver.answers(problems), strict=True):
        print(f"{question}\n  {answer}")


if __name__ == "__main__":
    main()
