"""The daemon's log. Workers import `relay`, so nothing is imported here."""
