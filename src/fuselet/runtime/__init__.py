"""What every layer runs on: compiled kernels, threads and clusters."""
