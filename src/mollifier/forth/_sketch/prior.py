"""A table inside a slot's network, which is how a model holds what search has found."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from mollifier.forth._exact.tables import Comparison, Table, domains
from mollifier.forth._language.instructions import Slot

_DOUBT = 1e-6  # The probability of deciding against the table, when the network adds nothing.


class TablePrior(nn.Module):
    """Log probabilities that are added to a network's scores, and decide where it has no opinion.

    The table lies in buffers, so it is part of the `state_dict`, and a user's own loop can still
    train the network beside it.
    """

    keys: Tensor
    decisions: Tensor
    comparisons: Tensor

    def __init__(self, slot: Slot, values: range) -> None:
        super().__init__()
        self.values, self.domain = values, domains(slot, values)[0]
        for name in ("keys", "decisions", "comparisons"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.long))

    @property
    def table(self) -> Table:
        keys, decisions = (map(tuple, part.tolist()) for part in (self.keys, self.decisions))
        comparisons = tuple(Comparison(*row) for row in self.comparisons.tolist())
        return Table(dict(zip(keys, decisions, strict=True)), comparisons)

    def hold(self, table: Table) -> None:
        keys = sorted(table.entries)
        self.keys, self.decisions, self.comparisons = (
            torch.tensor(rows, dtype=torch.long, device=self.keys.device)
            for rows in (keys, [table.entries[key] for key in keys], table.comparisons)
        )

    def forward(self, cells: Sequence[Tensor], like: Tensor) -> Float[Tensor, "batch output"]:
        """The scores, given the probabilities of each observed cell's values."""
        first = -1 if len(self.comparisons) else self.values.start
        parts = [_signs(cells, Comparison(*row), self.values) for row in self.comparisons.tolist()]
        chances = like.new_ones(len(like), len(self.keys))
        for part, column in zip(parts or cells, self.keys.T, strict=True):
            chances = chances * part[:, column - first]
        chosen = nn.functional.one_hot(self.decisions - self.domain.start, len(self.domain))
        return (chances @ chosen.flatten(1).to(like) + _DOUBT).log()

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Take the size of the saved table. Format 1 has none."""
        for name, buffer in list(self.named_buffers()):
            saved = state.setdefault(prefix + name, buffer.new_zeros(0))
            setattr(self, name, buffer.new_zeros(saved.shape))
        super()._load_from_state_dict(state, prefix, *rest)


def _signs(
    cells: Sequence[Tensor], comparison: Comparison, values: range
) -> Float[Tensor, "batch 3"]:
    """The probabilities of less, equal and greater, for independent cells."""
    left = cells[comparison.left]
    if comparison.right < 0:
        numbers = torch.arange(values.start, values.stop, device=left.device)
        return left @ nn.functional.one_hot((numbers - comparison.constant).sign() + 1, 3).to(left)
    right = cells[comparison.right]
    less, greater = ((a.cumsum(1) - a) * b for a, b in ((left, right), (right, left)))
    return torch.stack([less, left * right, greater], 1).sum(2)
