"""The regression engine: least squares under a Gaussian prior that the data tune."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["kernels", "priors"])
