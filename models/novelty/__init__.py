"""What each sensor should read given the others, and how far it may be from that."""
