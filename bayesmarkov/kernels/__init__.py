"""Compiled recursions and eliminations on plain arrays."""
