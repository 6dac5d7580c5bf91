"""Over time: fitted Q-evaluation with visitation weights. Start at estimator.py."""
