"""Topic templates, and the filters that subscribe to them."""

import re
from itertools import combinations, zip_longest

from faultwatch.app.errors import InvalidError


class Topic:
    """A topic filter in which a level may be {asset} or {sensor}."""

    def __init__(self, template: str) -> None:
        levels = template.split("/")
        named = {"{asset}": "(?P<asset>[^/]+)", "{sensor}": "(?P<sensor>[^/]+)"}
        parts = {**named, "+": "[^/]*", "#": ".*"}
        odd = [level for level in levels if level not in parts and set(level) & set("{}+#")]
        lone_sensor = "{sensor}" in levels and "{asset}" not in levels
        if (
            odd
            or lone_sensor
            or "#" in levels[:-1]
            or any(levels.count(name) > 1 for name in named)
        ):
            raise InvalidError(
                f"The MQTT topic {template!r} cannot be used. Write it like plant/readings, "
                "plant/{asset}/json or plant/{asset}/{sensor}."
            )
        self.filter = "/".join("+" if level in named else level for level in levels)
        self.wildness = "#" in levels, self.filter.count("+"), levels.count("+")
        pattern = "/".join(parts.get(level, re.escape(level)) for level in levels)
        self.pattern = re.compile(pattern.replace("/.*", "(?:/.*)?"))


def _union(one: str, other: str) -> str | None:
    """The narrowest filter that covers both, if any topic fits both."""
    levels: list[str] = []
    for a, b in zip_longest(one.split("/"), other.split("/")):
        if "#" in (a, b):
            return "/".join([*levels, "#"])
        if None in (a, b) or (a != b and "+" not in (a, b)):
            return None
        levels.append(a if a == b else "+")
    return "/".join(levels)


class Topics:
    """The most literal template reads a message, and no message is subscribed to twice."""

    def __init__(self, templates: list[str]) -> None:
        self._topics = sorted(map(Topic, templates), key=lambda topic: topic.wildness)
        self.filters = sorted({topic.filter for topic in self._topics})
        while pair := next((x for x in combinations(self.filters, 2) if _union(*x)), None):
            self.filters = sorted({*self.filters} - {*pair} | {_union(*pair) or ""})

    def names(self, topic: str) -> dict[str, str] | None:
        """The asset and sensor that it names, if any. None if it fits no template."""
        matches = (known.pattern.fullmatch(topic) for known in self._topics)
        return next((match.groupdict() for match in matches if match), None)
