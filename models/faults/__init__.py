"""Models of labelled faults, which catch them sooner when they come again."""
