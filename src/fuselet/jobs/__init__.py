"""Jobs from arrays to arrays."""
