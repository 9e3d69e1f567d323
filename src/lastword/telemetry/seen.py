"""Memory of names that come from outside, and so have no bound of their own."""


class Seen:
    """The first `limit` distinct names. Only hashes are kept, so a name's length costs nothing."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._marks: dict[int, object] = {}

    def is_new(self, name: object) -> bool:
        """True once for each name, even between threads, until the memory is full."""
        mark = object()
        return len(self._marks) < self._limit and self._marks.setdefault(hash(name), mark) is mark

    def has(self, name: object) -> bool:
        return hash(name) in self._marks

    def admits(self, name: object) -> bool:
        return self.is_new(name) or self.has(name)
