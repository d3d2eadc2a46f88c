"""The small networks inside slots (§3.3.3)."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import linear

from mollifier.errors import SourceError
from mollifier.forth._engine.cells import TINY, Vector
from mollifier.forth._exact.tables import Table
from mollifier.forth._language.instructions import Slot
from mollifier.forth._sketch.prior import TablePrior

# A slot's scores for a batch of some size, given each observed cell as probabilities or a vector.
Scorer = Callable[[Sequence[Tensor | Vector], int], Float[Tensor, "batch output"]]

_ACTIVATIONS = {"tanh": torch.tanh, "sigmoid": torch.sigmoid, "relu": torch.relu}
# Shares of the learning rate for the table and the slopes of a first layer. With no hidden layer
# the slopes lead, and the table mends what they cannot fit.
_ALONE, _BEFORE_HIDDEN = (0.12, 3.0), (1.0, 0.3)
_RAMP = 2.0
_OUTPUT_SCALE = 0.1
_OWN_MODULE_RATE = 0.01  # Times the usual 0.3, this is a usual rate for Adam.


def output_count(slot: Slot, width: int) -> int:
    """How many scores the slot's network gives."""
    if slot.action == "manipulate":
        return len(slot.places) * width
    return len(slot.options or slot.permutations)


def layer_sizes(slot: Slot, width: int) -> list[int]:
    return [layer.size for layer in slot.layers] + [output_count(slot, width)]


def weight_count(slot: Slot, width: int, vector_size: int) -> int:
    sizes = [len(slot.observed) * (width + vector_size), *layer_sizes(slot, width)]
    return sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(sizes))


class Perceptron(nn.Module):
    """The network that a slot describes.

    The first layer has weights for each observed cell as a number and, apart, as a vector. A
    number's weights are a free table plus a slope times its value. That adds nothing to what the
    layer can express, but lets it learn from a few examples that numbers have an order.
    """

    def __init__(self, slot: Slot, values: range, vector_size: int) -> None:
        super().__init__()
        self.prior, width = TablePrior(slot, values), len(values)
        self.span, self.cells = slot.span, len(slot.observed)
        self.noise = 0.0  # The scale of Gumbel noise on the scores, in training.
        self.activations = [layer.activation for layer in slot.layers]
        sizes = layer_sizes(slot, width)
        self.numbers = nn.Parameter(torch.empty(sizes[0], self.cells * width))
        self.slopes = nn.Parameter(torch.empty(sizes[0], self.cells))
        self.vectors = nn.Parameter(torch.empty(sizes[0], self.cells * vector_size))
        self.bias = nn.Parameter(torch.empty(sizes[0]))
        self.layers = nn.ModuleList(itertools.starmap(nn.Linear, itertools.pairwise(sizes)))
        ramp = torch.linspace(-_RAMP, _RAMP, width)[None]
        self.ramps: Tensor
        self.register_buffer("ramps", torch.kron(torch.eye(self.cells), ramp))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self, output_scale: float = _OUTPUT_SCALE) -> None:
        self.prior.hold(Table({}))
        self.numbers.normal_(std=1.0 if self.layers else output_scale / 10)
        self.slopes.zero_()
        bound = 1 / math.sqrt(max(1, self.vectors.shape[1]))
        self.vectors.uniform_(-bound, bound)
        self.bias.normal_(std=0.0 if self.cells else 1.0 if self.layers else output_scale)
        for depth, layer in enumerate(self._linear_layers(), 1):
            last = depth == len(self.layers)
            layer.weight.normal_(std=output_scale if last else layer.in_features**-0.5)
            layer.bias.zero_()

    @torch.no_grad()
    def hold(self, table: Table, own_share: float = 0.0) -> None:
        """Decide by `table`, with the network's own scores scaled by `own_share`."""
        self.prior.hold(table)
        for parameter in self._output_parameters():
            parameter.mul_(own_share)

    @property
    def rule(self) -> Table | None:
        """The order rule that alone decides, unless there is none or training has gone on since."""
        if len(self.prior.comparisons) and not any(p.any() for p in self._output_parameters()):
            return self.prior.table
        return None

    def rates(self) -> Iterator[tuple[nn.Parameter, float]]:
        """Each parameter's share of the learning rate: 1/√fan-in, where a number is one input."""
        rate = max(1, self.cells) ** -0.5
        table, slopes = _BEFORE_HIDDEN if self.layers else _ALONE
        yield self.numbers, rate * table
        yield self.slopes, rate * slopes
        yield self.bias, rate
        yield self.vectors, max(1, self.vectors.shape[1]) ** -0.5
        for layer in self._linear_layers():
            for parameter in layer.parameters():
                yield parameter, layer.in_features**-0.5

    def scorer(self) -> Scorer:
        """The network as a function, with the work that its many calls in one run share done."""
        table = torch.addmm(self.numbers, self.slopes, self.ramps)
        bias, layers = self.bias, list(zip(self.activations, self.layers, strict=True))
        has_table = len(self.prior.keys) > 0

        def score(cells: Sequence[Tensor | Vector], size: int) -> Tensor:
            hidden = self._first_layer(cells, table, bias) if cells else bias.expand(size, -1)
            for activation, layer in layers:
                hidden = layer(_ACTIVATIONS[activation](hidden) if activation else hidden)
            if has_table and Vector not in map(type, cells):
                hidden = hidden + self.prior(cells, hidden)
            if self.training and self.noise:
                return hidden - self.noise * (torch.empty_like(hidden).exponential_() + TINY).log()
            return hidden

        return score

    def _first_layer(self, cells: Sequence[Tensor | Vector], table: Tensor, bias: Tensor) -> Tensor:
        numbers = [cell for cell in cells if isinstance(cell, Tensor)]
        if len(numbers) == len(cells):
            return linear(torch.cat(numbers, 1), table, bias)
        as_numbers, as_vectors = table.chunk(self.cells, 1), self.vectors.chunk(self.cells, 1)
        total = bias
        for index, cell in enumerate(cells):
            if isinstance(cell, Tensor):
                total = total + linear(cell, as_numbers[index])
            elif (found := cell.features[0].numel()) == as_vectors[index].shape[1]:
                total = total + linear(
                    cell.features.reshape(len(cell.features), -1).to(bias), as_vectors[index]
                )
            else:
                problem = f"this slot observes a vector of size {found}"
                raise SourceError(problem, self.span, f"Give the Sketch vector_size={found}.")
        return total

    def _output_parameters(self) -> Iterator[nn.Parameter]:
        return self.layers[-1].parameters() if self.layers else self.parameters()

    def _linear_layers(self) -> list[nn.Linear]:
        return [layer for layer in self.layers if isinstance(layer, nn.Linear)]


class OwnModule(nn.Module):
    """A user's module in a slot. It gets the observed cells, and gives the scores.

    A vector keeps its shape. Several cells are joined along their first axis, such as an image's
    channels, and are flattened first if their other axes differ.
    """

    def __init__(self, slot: Slot, width: int, module: nn.Module) -> None:
        super().__init__()
        if not slot.observed or (slot.layers and slot.layers_written):
            raise SourceError(
                f"the slot {slot.name} has a module, so it must observe cells and list no layers",
                slot.span,
                "The module is the slot's whole network.",
            )
        self.module = module
        self.span, self.outputs = slot.span, output_count(slot, width)

    def rates(self) -> Iterator[tuple[nn.Parameter, float]]:
        return ((parameter, _OWN_MODULE_RATE) for parameter in self.module.parameters())

    def scorer(self) -> Scorer:
        return self._score

    def _score(self, cells: Sequence[Tensor | Vector], size: int) -> Tensor:
        parts = [cell.features if isinstance(cell, Vector) else cell for cell in cells]
        if len({part.shape[2:] for part in parts}) > 1 or parts[0].ndim < 2:
            parts = [part.reshape(size, -1) for part in parts]
        scores: Tensor = self.module(torch.cat(parts, 1))
        if scores.shape != (size, self.outputs):
            raise SourceError(
                f"this slot's module gave scores of shape {tuple(scores.shape)}",
                self.span,
                f"It must give {self.outputs} logits for each example: ({size}, {self.outputs}).",
            )
        return scores
