"""Dehazing networks as integer graphs: import, golden model, compiler and picture I/O."""

__version__ = "0.1.0"
