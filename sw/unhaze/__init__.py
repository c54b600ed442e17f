"""Dehazing networks as integer graphs: import, golden model, compiler and picture I/O."""
