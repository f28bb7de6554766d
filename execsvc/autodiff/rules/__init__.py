"""One module for each family of ops. Each has `RULES`, from an op's name to its derivative."""
