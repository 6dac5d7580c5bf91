"""Influence functions, dependence, folds, variance and tests. NumPy only; nothing here knows a Log."""
