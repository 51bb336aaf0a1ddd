"""Semi-supervised classification by absorbing random walks."""
