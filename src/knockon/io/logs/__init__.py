"""From a table's columns to a Log."""
