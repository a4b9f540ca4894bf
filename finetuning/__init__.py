"""An encoder to scores: tasks, one training loop, scorers and prediction."""
