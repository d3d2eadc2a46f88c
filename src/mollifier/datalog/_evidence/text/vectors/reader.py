"""An encoder as the reader of mentions (§4.3.2)."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from mollifier.datalog._evidence.encoder import Encoder


class EncoderReader(nn.Module):
    """It has no parameters: the soft prover learns only a projection of its vectors."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self._encoder = encoder

    def forward(self, phrases: Sequence[str]) -> Float[Tensor, "phrases size"]:
        return torch.from_numpy(self._encoder(phrases))
