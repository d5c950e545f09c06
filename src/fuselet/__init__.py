"""Fuse several pictures of one scene into one."""

import lazy_loader

__version__ = "0.2.0"

# Names are listed in __init__.pyi and load on first use, so that `fuselet --help` never imports Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
