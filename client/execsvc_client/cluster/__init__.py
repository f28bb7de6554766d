"""Keys, barriers, workers, and sending between them."""
