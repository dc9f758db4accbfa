"""From stored readings to scores. `stream` scores one asset, with a model from the `registry`."""
