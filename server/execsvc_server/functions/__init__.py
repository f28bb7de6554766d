"""Traced functions and variables in the daemon."""
