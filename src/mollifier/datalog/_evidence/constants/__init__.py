"""Rules with constants, such as `speaks(X, french) :- bornIn(X, france)`."""
