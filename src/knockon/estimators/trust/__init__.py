"""Tests of the model that an estimator has fitted."""
