"""A table in any container, as named columns."""
