"""Readers of recorded files."""
