"""Which class each row has, and the rows kept for labels that come late."""
