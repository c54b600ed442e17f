"""The networks, in PyTorch and Brevitas."""
