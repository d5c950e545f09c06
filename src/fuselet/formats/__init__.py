"""Readers and writers. Each format has one reader, chosen from its first bytes."""
