"""StyleGAN2-ADA (Karras et al., arXiv 1912.04958 and 2006.06676) in plain PyTorch.

`__init__.pyi` lists the public names. Each is imported on first use, so that the modules that
need no torch, such as `train_config`, can be imported without it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
