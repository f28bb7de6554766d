"""Items: nested tensors and plain values, and their one encoding."""
