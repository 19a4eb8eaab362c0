"""Episodes, shelving, silence, outages and status."""
