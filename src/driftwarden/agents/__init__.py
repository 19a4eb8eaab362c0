"""The Faust agents that run the stages on Kafka, and their checkpoints."""
