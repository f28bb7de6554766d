"""Starts and measures the processes of the fault checker and the soak."""
