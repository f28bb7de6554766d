"""`execsvc demo`: a short tour that uses only the public API."""

from execsvc_server.cli.demo.tour import run

__all__ = ["run"]
