"""Classifiers that need no tuning: discriminants, mixtures and lazy local models."""
