"""The soak: one daemon under steady, mixed load for a long time."""
