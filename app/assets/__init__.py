"""An asset's `records`, its stored `state`, its `labels`, and its learning `schedule`."""
