"""The two operators that StyleGAN2 adds to PyTorch, differentiable to any order."""

from cuda_ops._bias_act import bias_act
from cuda_ops._upfirdn2d import upfirdn2d

__all__ = ["bias_act", "upfirdn2d"]
