"""From updates as they arrive to clean rows in time order."""
