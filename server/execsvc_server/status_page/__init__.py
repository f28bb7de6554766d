"""The status page on the HTTP port."""
