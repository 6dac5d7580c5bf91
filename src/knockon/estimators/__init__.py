"""Four estimators with one protocol, and the choice among them."""
