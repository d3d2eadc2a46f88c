"""The baseline of §3.5.1.2: one LSTM reads the input stack, and another writes the output."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mollifier._runtime.compute import find_device, torch_threads
from mollifier.forth import Accuracy, Example
from mollifier.reproduce._rows import Plan

_SIZE = 50
_START = 10  # The symbol that follows the ten digits.
_BATCH = 128
_EPOCHS = 500


class _Seq2Seq(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(_START + 1, _SIZE)
        self.reader = nn.LSTM(_SIZE, _SIZE, batch_first=True)
        self.writer = nn.LSTM(_SIZE, _SIZE, batch_first=True)
        self.digit = nn.Linear(_SIZE, _START)

    def loss(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        _, state = self.reader(self.embedding(inputs))
        previous = nn.functional.pad(outputs[:, :-1], (1, 0), value=_START)
        scores = self.digit(self.writer(self.embedding(previous), state)[0])
        return nn.functional.cross_entropy(scores.flatten(0, 1), outputs.flatten())

    @torch.no_grad()
    def write(self, inputs: Tensor, length: int) -> Tensor:
        """The likeliest digit at each step. It is told the right length, which sketches are not."""
        _, state = self.reader(self.embedding(inputs))
        written = [torch.full_like(inputs[:, :1], _START)]
        for _ in range(length):
            hidden, state = self.writer(self.embedding(written[-1]), state)
            written.append(self.digit(hidden).argmax(2))
        return torch.cat(written[1:], 1)


def seq2seq_accuracies(
    examples: Sequence[Example], tests: Sequence[Sequence[Example]], seed: int, plan: Plan
) -> list[Accuracy]:
    """Train with the thesis's settings, and score on each of `tests`."""
    device = find_device(plan.device)
    with torch_threads(plan.threads or 1), torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model = _Seq2Seq().to(device)
        optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
        inputs, outputs = _tensors(examples, device)
        for _ in range(_EPOCHS):
            for batch in torch.randperm(len(inputs)).split(_BATCH):
                optimiser.zero_grad()
                model.loss(inputs[batch], outputs[batch]).backward()
                nn.utils.clip_grad_norm_(model.parameters(), 5.0)
                optimiser.step()
        return [_accuracy(model, *_tensors(test, device)) for test in tests]


def _tensors(examples: Sequence[Example], device: torch.device) -> tuple[Tensor, Tensor]:
    """Inputs lose their count, which is no digit and which a reader can see for itself."""
    inputs = torch.tensor([example.input[:-1] for example in examples], device=device)
    return inputs, torch.tensor([example.output for example in examples], device=device)


def _accuracy(model: _Seq2Seq, inputs: Tensor, outputs: Tensor) -> Accuracy:
    right = model.write(inputs, outputs.shape[1]) == outputs
    return Accuracy(len(inputs), right.all(1).float().mean().item(), right.float().mean().item(), 0)
