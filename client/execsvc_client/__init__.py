"""The execsvc client: one sans-IO core under a blocking face and an async face."""
