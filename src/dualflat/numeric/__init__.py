"""Special functions, linear algebra and input checks."""
