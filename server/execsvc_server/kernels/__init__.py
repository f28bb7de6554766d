"""The code that computes each op, written against an array namespace."""
