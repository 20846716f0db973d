"""The built-in trackers by name. A module is imported only when its tracker is used."""

import pkgutil

from trackfleet.tracker.base import Follower

DEFAULT_TRACKER = "fleet"

BUILT_IN = {
    "fleet": "trackfleet.tracker.fleet:Fleet",
    "fs-emkcf": "trackfleet.tracker.fs_emkcf:FsEmkcf",
    "fs-mkcf": "trackfleet.tracker.fs_mkcf:FsMkcf",
    "fs-kcf": "trackfleet.tracker.fs_kcf:FsKcf",
    "kcf": "trackfleet.tracker.kcf:Kcf",
    "cn2": "trackfleet.tracker.cn2:Cn2",
    "struck": "trackfleet.tracker.struck:Struck",
    "ccft": "trackfleet.tracker.ccft:Ccft",
}


def follower_type(name: str) -> type[Follower]:
    return pkgutil.resolve_name(BUILT_IN[name])
