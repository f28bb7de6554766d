"""Traced functions and variables, for both faces."""
