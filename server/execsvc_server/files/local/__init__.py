"""Roots that are folders of the daemon's machine."""
