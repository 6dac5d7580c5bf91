"""Over time: the fitted dynamics, rolled forward on the whole graph. Start at estimator.py."""
