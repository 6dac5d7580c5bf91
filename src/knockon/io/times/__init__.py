"""From a column of times to episodes and steps."""
