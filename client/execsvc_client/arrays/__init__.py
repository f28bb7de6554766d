"""The Array API namespace, and what the client can tell of shapes."""
