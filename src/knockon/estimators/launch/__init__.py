"""Launches that are never withdrawn: impute what the untreated outcomes would have been."""
