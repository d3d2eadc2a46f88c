"""The soft prover's settings. This module does not import PyTorch."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SoftSettings:
    """How symbols unify, which proofs are tried, and how the prover is trained."""

    depth: int = 1


PRESETS = {"default": SoftSettings(), "gntp": SoftSettings(), "ntp": SoftSettings()}
