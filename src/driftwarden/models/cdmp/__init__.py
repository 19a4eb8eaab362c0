"""CDMP: region sets, the drift detector and the adaptive forest."""
