"""The one error that is about the data, and not about how a function was called."""


class UnlearnableError(ValueError):
    """These readings allow no model. The message is a sentence for users."""
