"""Timings beside peers, as ratios in one run: ``python -m benchmarks [group ...]``."""
