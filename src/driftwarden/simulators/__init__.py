"""Seeded streams with known drift."""
