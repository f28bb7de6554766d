"""What computes each op: a module for each family in `execsvc.ops`, and what they share."""
