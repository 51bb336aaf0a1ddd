"""Priors as users state them, and the parameters that they become once sizes are known."""
