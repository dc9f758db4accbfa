"""Setting an asset up from a file, with no terminal."""
