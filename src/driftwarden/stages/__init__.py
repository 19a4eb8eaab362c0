"""The pipeline's logic: synchronous, with no I/O and no clock."""
