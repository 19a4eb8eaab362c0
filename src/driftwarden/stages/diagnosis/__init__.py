"""The CP-KerNN stage: from rows and drift alerts to diagnoses, published alerts and status."""
