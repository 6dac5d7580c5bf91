"""One-shot decisions: the cross-fitted doubly robust score. Start at estimator.py."""
