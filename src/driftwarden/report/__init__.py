"""The HTML report and the live view."""
