"""Alarms in the database. `judge` updates them from scored readings, and `records` is for all else."""
