"""Scheduling: the reactor, timers, and jobs that can be cancelled."""
