"""Triton's kernels. They screen in float16 with a bound on the error, and decide in float64."""
