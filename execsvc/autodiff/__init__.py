"""Derivative rules, written in terms of other ops."""
