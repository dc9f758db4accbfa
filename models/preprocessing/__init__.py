"""From readings to signals that are alike in scale, and the choice of rows to learn from."""
