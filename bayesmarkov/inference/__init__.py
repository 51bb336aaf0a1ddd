"""From a model and its data to relabelled, diagnosed posterior draws."""
