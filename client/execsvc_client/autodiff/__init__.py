"""Tapes and forward passes, for both faces."""
