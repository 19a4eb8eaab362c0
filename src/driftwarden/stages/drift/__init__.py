"""The CDMP stage: from updates to rows and drift alerts."""
