"""Scenes like each user's work, drawn from nothing, so that the manual's examples run anywhere."""
