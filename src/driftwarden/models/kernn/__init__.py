"""CP-KerNN: a conformal predictor on an optimised kernel."""
