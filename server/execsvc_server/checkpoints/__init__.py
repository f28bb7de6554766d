"""Checkpoints: their file formats, and the nodes that save and load them."""
