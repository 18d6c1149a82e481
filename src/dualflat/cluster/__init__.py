"""Seeding and hard clustering."""

from dualflat.cluster.lloyd import kmeans

__all__ = ["kmeans"]
