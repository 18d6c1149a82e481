"""Fitting a smaller mixture to a larger one."""
