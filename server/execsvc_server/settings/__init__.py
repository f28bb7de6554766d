"""The daemon's settings, and how flags, variables and files become them."""

from execsvc_server.settings.declarations import Settings
from execsvc_server.settings.loading import load_settings

__all__ = ["Settings", "load_settings"]
