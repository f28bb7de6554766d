"""Graphs of ops as plain data, their checks, and the passes that improve them."""
