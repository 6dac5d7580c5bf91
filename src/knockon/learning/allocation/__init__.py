"""Whom to treat, on a graph or under a budget. Start at learner.py."""
