"""The measurements. Each runs in a fresh process, checks its results and returns its figures."""
