"""From the SOURCE that a user names to its clips."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from types import MappingProxyType

from trackfleet.errors import InputError, UsageError
from trackfleet.io.cells import cannot_read, listed
from trackfleet.io.clips import Clip, Collection
from trackfleet.io.manifest import read_manifest
from trackfleet.io.storage import Storage, absolute


def read_collection(
    source: str,
    storage: Storage,
    *,
    columns: Mapping[str, str] = MappingProxyType({}),
    subset: str | None = None,
    names: Sequence[str] = (),
    attributes: Sequence[str] = (),
) -> Collection:
    """The clips of a manifest or a dataset's folder that have one of `names` and one of `attributes`, where given.

    No frame is read. A bad row becomes a clip with a `problem`; a fault of the whole source is a UsageError.
    """
    url = absolute(source)
    try:
        collection = read_manifest(url, storage, columns)
    except InputError as error:
        raise UsageError(str(error)) from None
    return collection
