"""Move tensors between processes and run work on them."""
