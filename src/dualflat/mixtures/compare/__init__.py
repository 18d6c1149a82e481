"""Divergences between mixtures."""
