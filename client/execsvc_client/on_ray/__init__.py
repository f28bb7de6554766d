"""Daemons that Ray places and restarts. Ray is imported only when one of them is asked for."""
