"""Statistics, searches and reports on scores."""
