"""A Dataset as arrays, cut so that no step needs all of it in memory."""
