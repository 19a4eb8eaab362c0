"""The message formats of industrial gateways."""
