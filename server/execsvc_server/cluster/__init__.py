"""This daemon's part in a cluster, and its links to the others."""
