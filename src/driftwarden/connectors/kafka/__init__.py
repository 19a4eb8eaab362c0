"""Kafka outside the agents: settings, topics, clients and the local broker."""
