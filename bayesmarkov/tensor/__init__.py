"""Symbolic PyTensor operations, and the kernels that stand in for them on the numba backend."""
