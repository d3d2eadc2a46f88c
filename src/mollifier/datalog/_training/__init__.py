"""Training: split the facts, learn each kind of evidence, weigh them, fit probabilities."""
