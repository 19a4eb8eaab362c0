"""Record types, their Avro schemas and codecs, and gateway formats."""
