"""Train small transformers to add, remove a part, and find out with evidence what broke.

The public names are listed in `__init__.pyi`. Each loads on first use, with only what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
