"""A vector env around a simulator that is batched already."""
