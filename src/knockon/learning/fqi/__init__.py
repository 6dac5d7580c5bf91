"""Fitted Q-iteration, for bandits and sequences with no graph. Start at learner.py."""
