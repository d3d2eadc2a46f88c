"""Using a trained model: ask, predict, audit, evaluate and list rules."""
