"""Streams as their client sees them: nodes, handles and the window."""
