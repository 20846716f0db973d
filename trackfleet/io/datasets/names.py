"""The names under which toolkits know one and the same clip."""

import re


def match_key(name: str) -> str:
    """Equal for all spellings of a clip's name: Jogging-1, Jogging.1 and jogging_1; Human4 and Human4-2."""
    key = re.sub(r"[._](\d)$", r"-\1", name.casefold())
    return "human4" if key == "human4-2" else key
