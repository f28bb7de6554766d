"""Sockets, the housekeeping thread and processes: what both faces stand on."""
