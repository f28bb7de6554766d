"""Queues as their client sees them: plain calls, sessions, leases and pipes."""
