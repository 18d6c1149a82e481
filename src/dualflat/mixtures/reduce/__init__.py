"""Smaller mixtures that stay close to a given one."""
