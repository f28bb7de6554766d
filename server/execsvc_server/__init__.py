"""The execsvc daemon and its command line."""
