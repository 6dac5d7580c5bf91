"""A policy's Q and its visitation weights."""
