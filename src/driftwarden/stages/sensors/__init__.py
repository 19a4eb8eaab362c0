"""Bad sensors, markers for no data, and counters."""
