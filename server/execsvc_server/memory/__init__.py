"""Where bodies and tensors live, and the limits on them."""
