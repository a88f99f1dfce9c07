"""The steps of a round on a GPU. The modules load on first use, since they import torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
