"""The native protocol: messages, frames and transfers."""
