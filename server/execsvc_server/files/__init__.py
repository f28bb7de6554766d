"""The folders and URLs that the operator named, and what clients do inside them."""
