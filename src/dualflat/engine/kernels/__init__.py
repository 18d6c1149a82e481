"""Numba kernels. Tables are components × rows, so that loops vectorise along the rows."""
