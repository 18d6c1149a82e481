"""Mixtures as values, and the algorithms that fit them."""
