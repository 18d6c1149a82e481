"""Learning with Bregman divergences and exponential families."""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi, and each loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
