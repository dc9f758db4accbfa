"""The one family of errors that users are meant to read."""


class FaultwatchError(Exception):
    """Something that the user can put right. The message names the cause and the cure."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field

    def __reduce__(self) -> tuple[type, tuple[str, str | None]]:
        """So that `field` comes back from another process too."""
        return type(self), (str(self), self.field)


class InvalidError(FaultwatchError):
    """The input is wrong or ambiguous."""


class TooLargeError(FaultwatchError):
    """The input is past a stated limit."""


class NotFoundError(FaultwatchError):
    """The thing named does not exist."""


class ConflictError(FaultwatchError):
    """The request is sound, but not in the present state."""


class UnauthenticatedError(FaultwatchError):
    """No valid token came with the request."""


class ForbiddenError(FaultwatchError):
    """The token's role does not allow this."""


class InternalError(FaultwatchError):
    """Faultwatch itself has failed. Its log has the details."""


class UnavailableError(FaultwatchError):
    """Nothing was stored, and the same request may work shortly."""
