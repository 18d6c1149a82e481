"""Blocked, threaded sweeps over rows. The engine knows no family."""
