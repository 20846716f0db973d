"""Keeps the credentials that a URL can carry out of everything we print or store about a run."""

import re

_USER = re.compile(r"(?<=://)[^/\s]+@")
_QUERY = re.compile(r"(://[^\s?\"]+)\?[^\s\",=]+=[^\s\"]*")


def redact(text: str) -> str:
    """`text` with the user, password and query of each URL in it hidden."""
    return _QUERY.sub(r"\1?***", _USER.sub("***@", text))
