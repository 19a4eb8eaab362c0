"""From vibration waveforms to rows of features."""
