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
from mollifier._runtime.compute import find_device, torch_threads
from mollifier._runtime.datasets import fetch
from mollifier._runtime.files import read_text
from mollifier._runtime.progress import log, progress
from mollifier.errors import MollifierError, SourceError
from mollifier.reproduce._forth import bundled
from mollifier.reproduce._rows import Plan, Row

# Sizes and rates were chosen on the development set.
_SIZE = 64
_EMBEDDING_SCALE = 0.1  # A rare word then stays close to an unknown one.
_DROPOUT = 0.5
_WORD_DROPOUT = 0.25
_READER_RATE, _SLOT_RATE = 0.01, 0.002
_BATCH = 30
_EPOCHS = 22
_CANDIDATES, _MEMBERS = 5, 3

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
        positions = torch.arange(words.shape[1]).to(lengths)[:, None]
        inside = positions < lengths[:, None, None]
        mirror = (lengths[:, None, None] - 1 - positions).clamp_min(0)
        behind = self.backwards(words.take_along_dim(mirror, 1))[0].take_along_dim(mirror, 1)
        return torch.cat([self.forwards(words)[0], behind], 2).where(inside, -1)


class Solver(nn.Module):
    """Reads a question, and fills the sketch's heap with its numbers and their contexts."""

    def __init__(self, training_set: Sequence[Problem]) -> None:
        super().__init__()
        words = sorted({word for problem in training_set for word in problem.words})
        self.vocabulary = {word: index for index, word in enumerate(words, _UNKNOWN + 1)}
        self.embedding = nn.Embedding(len(words) + 1, _SIZE, padding_idx=_UNKNOWN)
        nn.init.normal_(self.embedding.weight[_UNKNOWN + 1 :], std=_EMBEDDING_SCALE)
        self.reader = _BiLSTM(_SIZE, _SIZE)
        self.dropout = nn.Dropout(_DROPOUT)
        self.sketch = forth.Sketch(bundled("algebra"), width=1, vector_size=2 * _SIZE)

    def forward(self, problems: Sequence[Problem]) -> forth.Outcome:
        vectors = [forth.Vector(features) for features in self.read(problems).unbind(1)]
        numbers = torch.tensor([problem.numbers for problem in problems]).unbind(1)
        outcome: forth.Outcome = self.sketch(heap=_heap(vectors, numbers))
        return outcome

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
        if self.training:  # Hide some words, as new questions will have words never seen.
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


class Committee(NamedTuple):
    """Solvers trained apart. Each settles on its own way to write a formula, and errs elsewhere."""

    members: list[Solver]

    @torch.no_grad()
    def answers(self, problems: Sequence[Problem]) -> list[int | None]:
        """Of the members' exact answers, the one that their soft runs together find likeliest."""
        proposals = [member.answers(problems) for member in self.members]
        outcomes = [member(problems) for member in self.members]
        support = []
        for answers in proposals:
            stacks = [[] if answer is None else [answer] for answer in answers]
            votes = torch.stack([outcome.log_likelihood(stacks) for outcome in outcomes])
            support.append(votes.logsumexp(0))
        winners = torch.stack(support).argmax(0).tolist()
        return [proposals[member][index] for index, member in enumerate(winners)]


def accuracy(model: Solver | Committee, problems: Sequence[Problem]) -> float:
    answers = model.answers(problems)
    return fmean(answer == p.answer for answer, p in zip(answers, problems, strict=True))


def fit(
    problems: Sequence[Problem],
    development: Sequence[Problem],
    *,
    epochs: int = _EPOCHS,
    device: str = "cpu",
) -> Solver:
    """Train a solver, and keep the weights that do best on `development`."""
    solver = Solver(problems).to(find_device(device))
    reader = [*solver.embedding.parameters(), *solver.reader.parameters()]
    optimiser = torch.optim.Adam(reader, lr=_READER_RATE)
    optimiser.add_param_group({"params": solver.sketch.parameters(), "lr": _SLOT_RATE})
    best, best_score = solver, (-1.0, 0.0)
    with progress("Training", epochs) as advance:
        for epoch in range(1, epochs + 1):
            solver.train()
            for batch in torch.randperm(len(problems)).split(_BATCH):
                optimiser.zero_grad()
                _loss(solver, [problems[index] for index in batch]).backward()
                nn.utils.clip_grad_norm_(solver.parameters(), 1.0)
                optimiser.step()
            if 2 * epoch > epochs and (score := _score(solver, development)) > best_score:
                best, best_score = copy.deepcopy(solver), score
            advance()
    return best


def _loss(solver: Solver, problems: Sequence[Problem]) -> Tensor:
    loss: Tensor = solver(problems).loss([[problem.answer] for problem in problems])
    return loss


@torch.no_grad()
def _score(solver: Solver, problems: Sequence[Problem]) -> tuple[float, float]:
    return accuracy(solver, problems), -_loss(solver, problems).item()


def run(plan: Plan) -> Iterator[Row]:
    if not plan.wants("word algebra"):
        return
    train, development, test = map(read_problems, ("train", "dev", "test"))
    familiar = {problem.words for problem in train}
    new = [problem for problem in test if problem.words not in familiar]
    parts = {
        "test accuracy": test,
        f"accuracy on the {len(new)} test questions with new wording": new,
        "development accuracy": development,
    }
    with torch_threads(plan.threads or 1), torch.random.fork_rng([]):
        runs = [_candidates(train, development, seed, plan.device) for seed in plan.seeds(5)]
        systems: dict[str, Sequence[Solver | Committee]] = {
            f"word algebra, committee of {_MEMBERS}": [Committee(run[:_MEMBERS]) for run in runs],
            "word algebra, one solver": [solver for run in runs for solver in run],
        }
        for task, models in systems.items():
            for metric, problems in parts.items():
                ours = fmean(accuracy(model, problems) for model in models)
                yield Row(task, metric, 0.96 if problems is test else None, ours, len(models))


def _candidates(
    problems: Sequence[Problem], development: Sequence[Problem], seed: int, device: str
) -> list[Solver]:
    """Solvers from several fresh starts, with the best on `development` first."""
    log.info("Word algebra, seed %d", seed)
    torch.manual_seed(seed)
    solvers = [fit(problems, development, device=device) for _ in range(_CANDIDATES)]
    return sorted(solvers, key=lambda solver: _score(solver, development), reverse=True)
