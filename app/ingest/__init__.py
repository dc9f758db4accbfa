"""From a `batch` of readings to one commit. Use `writer` in a service, and `pipeline` without one.
`timers` does what falls due with no reading.
"""
