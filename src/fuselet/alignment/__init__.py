"""Bring pictures into register."""
