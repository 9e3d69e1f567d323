"""Options that several commands share."""


def reasons_in(pairs: list[str] | None) -> dict[str, str]:
    """From each `--reason RAW=FINISH`."""
    return dict(pair.rpartition("=")[::2] for pair in pairs or ())
