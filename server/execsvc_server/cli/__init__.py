"""The `execsvc` command."""
