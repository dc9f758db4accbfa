"""Alarms in the database. `records` reads them, and `decisions` is what people do to them.

`anomalies`, `limits` and `instruments` raise and clear them from new readings, each through a
`judge`; `review` does so from stored ones.
"""
