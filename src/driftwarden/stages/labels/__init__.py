"""Which class each row has: `book` for a stream, `recorded` for training, and `overlaps` for their rule."""
