"""Each exchange with the daemon, written once, as a generator that yields where it waits."""
