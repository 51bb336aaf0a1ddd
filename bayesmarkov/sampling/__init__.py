"""From a likelihood to relabelled, diagnosed posterior draws."""
