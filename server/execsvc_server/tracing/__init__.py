"""The timeline that `execsvc trace` records."""
