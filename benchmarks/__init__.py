"""Measure execsvc and its peers in one run. Start it with scripts/benchmark."""
