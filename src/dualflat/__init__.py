"""Learning with Bregman divergences and exponential families."""

# These cannot be imported once the main thread has ended, which a fit may outlive.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi, and each loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
