"""What a cluster promises. Each rule reads the calls of one workload, or of all."""
