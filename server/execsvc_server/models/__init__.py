"""The models that the operator named."""
