"""The derivatives, in a module for each family in `execsvc.ops`. Each has a dict, `RULES`."""
