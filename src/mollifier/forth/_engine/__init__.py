"""The fast engine, which runs a batch softly so that gradients reach the slots."""
