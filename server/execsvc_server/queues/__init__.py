"""Queues in the daemon: the state machine joined to timers, calls and sessions."""
