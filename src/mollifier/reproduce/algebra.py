"""Word algebra (§3.5.3, Table 3.4): a BiLSTM and a sketch learn together, from answers alone."""

import copy
import re
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mollifier import forth
from mollifier._compute import find_device, torch_threads
from mollifier._datasets import fetch
from mollifier._files import read_text
from mollifier._progress import progress
from mollifier.errors import MollifierError, SourceError
from mollifier.reproduce._forth import bundled
from mollifier.reproduce._rows import Plan, Row

K = dict(
    size=64,
    emb=64,
    drop=0.3,
    wdrop=0.1,
    lr=0.005,
    epochs=30,
    batch=25,
    slr=0.005,
    pool=0,
    clip=1,
    ema=0,
)
_NUMBER = "<number>"
_UNKNOWN = 0


class Problem(NamedTuple):
    """A question in lower case with one token for every number, those numbers, and the answer."""

    words: tuple[str, ...]
    numbers: tuple[int, ...]
    answer: int

    @classmethod
    def from_text(cls, question: str, answer: int = 0) -> "Problem":
        words = re.findall(r"[\w'-]+|\S", question.lower())
        numbers = tuple(int(word) for word in words if word.isdecimal())
        if len(numbers) != 3:
            raise MollifierError(f"the sketch needs three numbers, written in digits: {question}")
        return cls(tuple(_NUMBER if word.isdecimal() else word for word in words), numbers, answer)


def read_problems(part: str) -> list[Problem]:
    """One part of the Common Core problems of Roy and Roth: "train", "dev" or "test"."""
    lines = (line.split("\t") for line in read_text(fetch(f"commoncore/{part}.txt")).splitlines())
    return [Problem.from_text(question, int(float(answer))) for answer, question in lines]


class _BiLSTM(nn.Module):
    """Two LSTMs over padded rows. On a CPU this is several times as quick as packing them."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.forwards = nn.LSTM(inputs, size, batch_first=True)
        self.backwards = nn.LSTM(inputs, size, batch_first=True)

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        """Each word in its context. Padding gets −1, which is below any state."""
        from_end = lengths[:, None, None] - 1 - torch.arange(words.shape[1]).to(lengths)[:, None]
        mirror = from_end.clamp_min(0)
        behind = self.backwards(words.take_along_dim(mirror, 1))[0].take_along_dim(mirror, 1)
        return torch.cat([self.forwards(words)[0], behind], 2).where(from_end >= 0, -1)


class Solver(nn.Module):
    """Reads a question, and fills the sketch's heap with its numbers and their contexts."""

    def __init__(self, training_set: Sequence[Problem]) -> None:
        super().__init__()
        words = sorted({word for problem in training_set for word in problem.words})
        self.vocabulary = {word: index for index, word in enumerate(words, _UNKNOWN + 1)}
        self.embedding = nn.Embedding(len(words) + 1, K["emb"], padding_idx=_UNKNOWN)
        self.reader = _BiLSTM(K["emb"], K["size"])
        self.dropout = nn.Dropout(K["drop"])
        self.sketch = forth.Sketch(bundled("algebra"), width=1, vector_size=2 * K["size"])

    def loss(self, problems: Sequence[Problem]) -> Tensor:
        vectors = [forth.Vector(features) for features in self.read(problems).unbind(1)]
        numbers = torch.tensor([problem.numbers for problem in problems]).unbind(1)
        outcome = self.sketch(heap=_heap(vectors, numbers))
        loss: Tensor = outcome.loss([[problem.answer] for problem in problems])
        return loss

    @torch.no_grad()
    def answers(self, problems: Sequence[Problem]) -> list[int | None]:
        """The exact machine's answer to each problem, or None where it divides by zero."""
        self.eval()
        answers: list[int | None] = []
        for problem, rows in zip(problems, self.read(problems), strict=True):
            try:
                answers += self.sketch.run(heap=_heap([*map(forth.Vector, rows)], problem.numbers))
            except SourceError:
                answers.append(None)
        return answers

    def read(self, problems: Sequence[Problem]) -> Tensor:
        """For each problem, a vector for the whole text and then one for each number."""
        rows = [[self.vocabulary.get(word, _UNKNOWN) for word in p.words] for p in problems]
        tokens = pad_sequence([*map(torch.tensor, rows)], batch_first=True)
        tokens = tokens.to(self.embedding.weight.device)
        is_number = tokens == self.vocabulary[_NUMBER]
        if self.training:  # Hide a few words, as new questions will have words never seen.
            kept = torch.rand_like(tokens, dtype=torch.float) > K["wdrop"]
            tokens = tokens.where(kept | is_number, _UNKNOWN)
        lengths = torch.tensor([*map(len, rows)], device=tokens.device)
        contexts = self.reader(self.dropout(self.embedding(tokens)), lengths)
        whole = (
            contexts.amax(1)
            if K["pool"]
            else torch.cat(
                [
                    contexts[torch.arange(len(rows)), lengths - 1, : K["size"]],
                    contexts[:, 0, K["size"] :],
                ],
                1,
            )
        )
        around_numbers = contexts[is_number].view(len(problems), 3, -1)
        vectors: Tensor = self.dropout(torch.cat([whole[:, None], around_numbers], 1))
        return vectors


def _heap(vectors: list[forth.Vector], numbers: Sequence[int | Tensor]) -> dict:
    return {"QUESTION": vectors[0], "REPR_BUFFER": vectors[1:], "NUM_BUFFER": numbers}


def accuracy(solver: Solver, problems: Sequence[Problem]) -> float:
    answers = solver.answers(problems)
    return fmean(answer == p.answer for answer, p in zip(answers, problems, strict=True))


def fit(solver: Solver, problems: Sequence[Problem], development: Sequence[Problem]) -> None:
    """Train, and keep the weights of the epoch that does best on `development`."""
    optimiser = torch.optim.Adam(
        [
            {"params": [p for n, p in solver.named_parameters() if not n.startswith("sketch")]},
            {"params": solver.sketch.parameters(), "lr": K["slr"]},
        ],
        lr=K["lr"],
    )
    best, best_weights = (0.0, 0.0), solver.state_dict()
    with progress("Training", K["epochs"]) as advance:
        for epoch in range(K["epochs"]):
            solver.train()
            for batch in torch.randperm(len(problems)).split(K["batch"]):
                optimiser.zero_grad()
                solver.loss([problems[index] for index in batch]).backward()
                nn.utils.clip_grad_norm_(solver.parameters(), 1.0)
                optimiser.step()
            if epoch < K["epochs"] - 4 and not K.get("show"):
                continue
            with torch.no_grad():
                score = accuracy(solver, development), -solver.loss(development).item()
            if K.get("show"):
                print(f"{score[0]:.2f}/{-score[1]:.2f}", end=" ", flush=True)
            if score > best:
                best, best_weights = score, copy.deepcopy(solver.state_dict())
            advance(note=f"{best[0]:.0%} of the development set right")
    solver.load_state_dict(best_weights)


def run(plan: Plan) -> Iterator[Row]:
    if not plan.wants(task := "word algebra"):
        return
    train, development, test = map(read_problems, ("train", "dev", "test"))
    familiar = {problem.words for problem in train}
    new = [problem for problem in test if problem.words not in familiar]
    scores = []
    for seed in plan.seeds(5):
        with torch_threads(plan.threads or 1), torch.random.fork_rng([]):
            torch.manual_seed(seed)
            solver = Solver(train).to(find_device(plan.device))
            fit(solver, train, development)
            scores.append([accuracy(solver, part) for part in (test, new, development)])
    on_test, on_new, on_development = map(fmean, zip(*scores, strict=True))
    yield Row(task, "test accuracy", 0.96, on_test, len(scores))
    yield Row(
        task,
        f"accuracy on the {len(new)} test questions with new wording",
        None,
        on_new,
        len(scores),
    )
    yield Row(task, "development accuracy", None, on_development, len(scores))
