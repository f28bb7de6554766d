"""The native front: listeners, the handshake and connections."""
