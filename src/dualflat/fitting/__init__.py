"""The one EM: its step, its loop, its starts, and the search for a good optimum."""
