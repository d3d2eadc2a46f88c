"""The parameters θ: a vector for each symbol, and a weight for each rule."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mollifier.datalog._evidence.soft.cost import prefers_dense
from mollifier.datalog._evidence.soft.program import Program
from mollifier.datalog._evidence.soft.reader import MeanOfTokens
from mollifier.datalog._evidence.soft.vectors import Vectors, take
from mollifier.datalog._settings.soft import SoftSettings
from mollifier.errors import MollifierError

_GAP = 2.0  # About how far apart two random vectors start.
_TEMPERATURE = 4.5  # Where the learned scale of the logits starts.
_FAR = 1e3  # The spread of the vectors of unseen symbols, which then unify only with themselves.


class Symbols(nn.Module):
    """The trainable vectors of the symbols of `program`.

    Called with that program, or with one that has more names, it gives `Vectors` numbered for it.
    """

    def __init__(
        self, program: Program, settings: SoftSettings, reader: nn.Module | None, seed: int
    ) -> None:
        super().__init__()
        self.program, self.settings = program, settings
        self.is_dense = prefers_dense(program, settings)
        graph, generator = program.graph, torch.Generator().manual_seed(seed)

        def random(rows: int, columns: int, spread: float) -> nn.Parameter:
            return nn.Parameter(torch.randn(rows, columns, generator=generator) * spread)

        width, learned = settings.dimension, len(program.names) - program.first_learned
        unit = _GAP / math.sqrt(2 * width)
        self.entities = random(len(graph.entities), width, unit)
        self.named = random(program.first_learned, width, unit)
        if settings.attention:
            self.learned = random(learned, program.first_learned, 1)
        else:
            self.learned = random(learned, width, unit)
        self.log_rule_weights = nn.Parameter(torch.zeros(len(program.clauses)))
        self.log_gain = nn.Parameter(torch.zeros(()))
        self.log_temperature = nn.Parameter(torch.tensor(math.log(_TEMPERATURE)))

        phrases = _phrases(program)
        if reader is None and phrases and settings.phrases == "tokens":
            reader = MeanOfTokens(list(phrases.values()), width)
            reader.tokens = random(len(reader.tokens), width, unit)
        self.reader = reader if phrases else None
        self.projection = None
        if self.reader is not None:
            with torch.no_grad():
                read = _checked_reading(self.reader, list(phrases.values())[:2]).shape[1]
            if not isinstance(self.reader, MeanOfTokens):
                self.projection = random(read, width, unit / math.sqrt(read))

    def forward(self, program: Program) -> Vectors:
        named = self._named(self.program, self.named)
        learned = self._learned(named)
        if program is not self.program:
            named = self._renumbered(named, program)
        unseen = self._unseen(len(program.graph.entities) - len(self.entities))
        weights = self.log_rule_weights.exp()
        return Vectors(
            torch.cat([self.entities, unseen]) if len(unseen) else self.entities,
            torch.cat([named, learned]),
            weights if self.settings.sums else torch.ones_like(weights),
        )

    @property
    def search_settings(self) -> SoftSettings:
        """The settings of the search: wider in evaluation mode than in training mode."""
        return self.settings if self.training else self.settings.answering()

    def copy(self) -> "Symbols":
        """A deep copy of the parameters, which shares the program."""
        return copy.deepcopy(self, {id(self.program): self.program})

    def logits(self, scores: Tensor) -> Tensor:
        """Proof scores on the scale of a logit. A sum of no proofs gives 0."""
        if self.settings.sums:
            return self.log_temperature.exp() * torch.log1p(self.log_gain.exp() * scores)
        return self.log_temperature.exp() * scores.clamp_min(1e-30).log()

    def _named(self, program: Program, table: Tensor) -> Tensor:
        """`table`, with the rows of phrases replaced by the reader's vectors."""
        phrases = _phrases(program)
        if self.reader is None or not phrases:
            return table
        read = _checked_reading(self.reader, list(phrases.values())).to(table)
        read = read if self.projection is None else read @ self.projection
        return table.index_copy(0, torch.tensor(list(phrases), device=table.device), read)

    def _learned(self, named: Tensor) -> Tensor:
        """Equation 4.12, over the named predicates of the same arity."""
        if not self.settings.attention:
            return self.learned
        arities = torch.as_tensor(self.program.arities, device=named.device)
        unlike = arities[len(named) :, None] != arities[: len(named)]
        return self.learned.masked_fill(unlike, -1e9).softmax(1) @ named

    def _renumbered(self, named: Tensor, program: Program) -> Tensor:
        rows = np.arange(program.first_learned) + len(named)
        for name, number in program.numbers.items():
            rows[number] = self.program.numbers.get(name, rows[number])
        return self._named(program, take(torch.cat([named, self._unseen(len(rows))]), rows))

    def _unseen(self, count: int) -> Tensor:
        generator = torch.Generator().manual_seed(0)
        far = _FAR * torch.randn(count, self.settings.dimension, generator=generator)
        return far.to(self.entities)


def _phrases(program: Program) -> dict[int, str]:
    return {int(n): program.names[n] for n in np.flatnonzero(program.graph.is_phrase)}


def _checked_reading(reader: nn.Module, phrases: Sequence[str]) -> Tensor:
    read = reader(phrases)
    if not isinstance(read, Tensor) or read.ndim != 2 or len(read) != len(phrases):
        found = f"shape {tuple(read.shape)}" if isinstance(read, Tensor) else type(read).__name__
        raise MollifierError(
            f"the reader gave {found} for {len(phrases)} phrases. "
            "It must give a tensor with one row for each phrase."
        )
    return read
