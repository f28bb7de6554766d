"""Roots at URLs. They are imported only when one is declared, since they bring fsspec in."""
