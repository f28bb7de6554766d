"""Seeded fuzzing of every parser. Run it with scripts/fuzz."""
