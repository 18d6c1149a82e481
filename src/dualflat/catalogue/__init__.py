"""Every divergence that has a name: what it supports, and how to get it for each use."""
