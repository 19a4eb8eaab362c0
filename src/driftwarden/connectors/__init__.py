"""Files, Kafka clients, the local broker and the SCADA bridges."""
