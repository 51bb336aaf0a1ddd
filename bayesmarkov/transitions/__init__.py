"""Transition priors: each turns its parameters into the likelihood's table of matrices."""
