"""Streams in the daemon: executors, nodes and the values behind handles."""
