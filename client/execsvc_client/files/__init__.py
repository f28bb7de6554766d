"""`svc.files`: the files in the daemon's roots."""
