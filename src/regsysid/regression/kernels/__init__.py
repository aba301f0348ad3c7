"""Kernels for nonlinear models. They combine with ``+`` and ``*``, and ``None`` is tuned."""

from regsysid.regression.kernels.base import Kernel, KernelProduct, KernelSum, register
from regsysid.regression.kernels.basic import (
    Additive,
    Constant,
    Gaussian,
    Linear,
    Monomials,
    Polynomial,
    Windows,
)
from regsysid.regression.kernels.fading import Fading, Lag, Memory, Structured
from regsysid.regression.kernels.names import as_kernel

__all__ = [
    "Additive",
    "Constant",
    "Fading",
    "Gaussian",
    "Kernel",
    "KernelProduct",
    "KernelSum",
    "Lag",
    "Linear",
    "Memory",
    "Monomials",
    "Polynomial",
    "Structured",
    "Windows",
    "as_kernel",
    "register",
]
