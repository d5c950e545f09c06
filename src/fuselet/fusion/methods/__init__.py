"""Each method in a file, with its preparation, its weight maps and its finish."""
