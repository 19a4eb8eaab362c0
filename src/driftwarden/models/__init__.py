"""The models: numpy, scipy and numba, and nothing about transport."""
