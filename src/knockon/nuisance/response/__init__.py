"""A small surrogate of the outcome model, which is quick to rescore when one action changes."""
