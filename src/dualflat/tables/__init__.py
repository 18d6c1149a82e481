"""Automatic mixtures of real tables, and how sure they are."""
