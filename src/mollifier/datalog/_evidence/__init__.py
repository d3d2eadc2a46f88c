"""The kinds of evidence that a score is made of. `kind.py` says what each must provide."""
