"""A learned one-step model that plays whole episodes, for logs with no graph. Start at simulator.py."""
