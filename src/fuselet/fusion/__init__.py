"""`fuse`, `enhance` and `Stream`: from images to a result."""
