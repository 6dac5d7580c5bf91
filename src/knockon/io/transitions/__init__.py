"""Loose transitions and Minari data sets, laid out as episodes."""
