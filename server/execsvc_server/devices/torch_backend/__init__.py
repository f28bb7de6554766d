"""Devices that compute with torch: on the CPU, and on each GPU that CUDA finds."""

from execsvc_server.devices.torch_backend.devices import TorchBackend

start = TorchBackend
