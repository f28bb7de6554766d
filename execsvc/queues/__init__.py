"""Queues as plain state machines."""
