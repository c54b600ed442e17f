"""The convolution core: four engines around a scratchpad, driven by a program in DRAM."""

from .core import Core

__all__ = ["Core"]
