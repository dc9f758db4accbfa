"""What people read: `fleet`, `readings`, `overview`, `charts` and `evidence`. Nothing here writes."""
