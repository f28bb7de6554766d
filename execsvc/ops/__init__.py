"""The op table: signatures, and shape and dtype rules."""
