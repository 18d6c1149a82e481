"""Exact search under any loss: rounded bounds draw up a shortlist, and the formula decides."""
