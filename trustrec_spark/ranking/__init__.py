"""From a model to a list: candidates, signals, the ranker and its training, rules and reasons."""
