"""Seeding and hard clustering."""
