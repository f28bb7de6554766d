"""The snapshot behind `svc.inspect()`, `execsvc top` and the status page."""
