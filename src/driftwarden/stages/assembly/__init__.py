"""From updates and waveforms to rows in time order."""
