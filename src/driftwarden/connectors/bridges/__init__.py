"""Bridges from the output topics to SCADA systems."""
