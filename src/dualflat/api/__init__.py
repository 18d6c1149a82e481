"""Public functions that dispatch on the type of their arguments, and do nothing more."""
