"""From evidence to numbers: the ranking score, and the probability of a fact."""
