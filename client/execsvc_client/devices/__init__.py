"""Custom devices, which live in the client on top of ordinary streams."""
