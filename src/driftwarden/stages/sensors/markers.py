"""What the sensors' checks and the audit of a file take for no measurement."""

NO_DATA = (-200.0, -999.0, -999.25, -999.9, -9999.0, -9999.9, -99999.0, -32768.0, 9999.0, 32767.0, 65535.0,
           99999.0)  # fmt: skip
"""Written by instruments and historians in place of a value."""

SUSPECT = (-99.0, 999.0, -7999.0)
"""These may as well be readings. The audit points them out, and only `rows.no_data` masks them."""

ABSURD = 1e30
"""A value of this size or more is a marker too."""

RISES_PER_RESET = 50
"""A tag that falls more rarely is a counter."""
