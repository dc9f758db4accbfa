"""The state machines behind alarms. Nothing here reads or writes a database, or asks the time."""
