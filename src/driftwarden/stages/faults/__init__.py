"""Fault diagnosis for one asset."""
