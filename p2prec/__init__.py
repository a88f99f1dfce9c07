"""A laboratory for poisoning attacks and defenses in decentralized recommenders."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that `p2prec --help` loads none.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
