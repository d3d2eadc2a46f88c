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
from mollifier._progress import log, progress
from mollifier.errors import MollifierError, SourceError
from mollifier.reproduce._forth import bundled
from mollifier.reproduce._rows import Plan, Row

# Chosen on the development set.
_SIZE = 64
_EMBEDDING_SCALE = 0.1  # A rare word then stays close to an unknown one.
_DROPOUT = 0.5
_WORD_DROPOUT = 0.25
_READER_RATE, _SLOT_RATE = 0.01, 0.002
_BATCH = 30
_EPOCHS = 20
_ATTEMPTS = 3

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
        self.embedding = nn.Embedding(len(words) + 1, _SIZE, padding_idx=_UNKNOWN)
        self.embedding.weight.data *= _EMBEDDING_SCALE
        self.reader = _BiLSTM(_SIZE, _SIZE)
        self.dropout = nn.Dropout(_DROPOUT)
        self.sketch = forth.Sketch(bundled("algebra"), width=1, vector_size=2 * _SIZE)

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
            kept = torch.rand_like(tokens, dtype=torch.float) > _WORD_DROPOUT
            tokens = tokens.where(kept | is_number, _UNKNOWN)
        lengths = torch.tensor([*map(len, rows)], device=tokens.device)
        contexts = self.reader(self.dropout(self.embedding(tokens)), lengths)
        whole = contexts.amax(1)
        around_numbers = contexts[is_number].view(len(problems), 3, -1)
        vectors: Tensor = self.dropout(torch.cat([whole[:, None], around_numbers], 1))
        return vectors


def _heap(vectors: list[forth.Vector], numbers: Sequence[int | Tensor]) -> dict:
    return {"QUESTION": vectors[0], "REPR_BUFFER": vectors[1:], "NUM_BUFFER": numbers}


def accuracy(solver: Solver, problems: Sequence[Problem]) -> float:
    answers = solver.answers(problems)
    return fmean(answer == p.answer for answer, p in zip(answers, problems, strict=True))


def fit(
    problems: Sequence[Problem],
    development: Sequence[Problem],
    *,
    attempts: int = _ATTEMPTS,
    epochs: int = _EPOCHS,
    device: str = "cpu",
) -> Solver:
    """Train from a few fresh starts, and keep the epoch that does best on `development`.

    A start can settle early on a formula that fits some answers by chance, and never leave it.
    """
    best, best_score = None, (-1.0, 0.0)
    with progress("Training", attempts * epochs) as advance:
        for _ in range(attempts):
            solver = Solver(problems).to(find_device(device))
            for epoch in _epochs(solver, problems, epochs):
                advance()
                if epoch >= epochs // 2 and (score := _score(solver, development)) > best_score:
                    best, best_score = copy.deepcopy(solver), score
    assert best is not None
    return best


def _epochs(solver: Solver, problems: Sequence[Problem], count: int) -> Iterator[int]:
    reader = [*solver.embedding.parameters(), *solver.reader.parameters()]
    optimiser = torch.optim.Adam(reader, lr=_READER_RATE)
    optimiser.add_param_group({"params": solver.sketch.parameters(), "lr": _SLOT_RATE})
    for epoch in range(count):
        solver.train()
        for batch in torch.randperm(len(problems)).split(_BATCH):
            optimiser.zero_grad()
            solver.loss([problems[index] for index in batch]).backward()
            nn.utils.clip_grad_norm_(solver.parameters(), 1.0)
            optimiser.step()
        yield epoch


@torch.no_grad()
def _score(solver: Solver, problems: Sequence[Problem]) -> tuple[float, float]:
    return accuracy(solver, problems), -solver.loss(problems).item()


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
            solver = fit(train, development, device=plan.device)
            scores.append([accuracy(solver, part) for part in (test, new, development)])
            log.info("Seed %d: %.1f%% of the test questions.", seed, 100 * scores[-1][0])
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
