"""A model bound to its labels, priors and data."""
