"""What each client may take of the daemon."""
