"""The host's attachment store. Each image and upload is stored once, under its SHA-256 digest, for all sessions.

attachments/v1/objects/<2 digits>/<digest>             an image
attachments/v1/file-objects/<2 digits>/<digest>        an upload
attachments/v1/files/<2 digits>/<digest>/<its name>    a hard link to that upload
"""

import os
import re
import time
from pathlib import Path

from dsh_custodian.fs import files
from dsh_custodian.fs.trees import walk_files
from dsh_custodian.home.layout import Home
from dsh_custodian.platform import filesystem

# A running host stores a file first and logs it later. A younger file may be between the two steps.
_IN_FLIGHT_SECONDS = 3600
_IMAGE_AREA = "objects"
_AREAS = (_IMAGE_AREA, "file-objects", "files")
_DIGEST = re.compile(r"[0-9a-f]{64}")


def list_digests(home: Home) -> set[str]:
    digests: set[str] = set()
    for area in _AREAS:
        for group in files.list_directories(home.attachments / area):
            digests.update(filter(_DIGEST.fullmatch, files.list_names(group)))
    return digests


def get_possible_paths(home: Home, digest: str) -> list[Path]:
    """Return every path at which the attachment could be stored. An invalid digest has none."""
    return [home.attachments / area / digest[:2] / digest for area in _AREAS] if _DIGEST.fullmatch(digest) else []


def find_paths(home: Home, digest: str) -> list[Path]:
    return [path for path in get_possible_paths(home, digest) if os.path.lexists(path)]


def get_image_directory(home: Home) -> Path:
    return home.attachments / _IMAGE_AREA


def is_image_path(path: Path) -> bool:
    return path.parent.parent.name == _IMAGE_AREA


def is_store_linked(home: Home) -> bool:
    """Return whether the store is behind a link, in which case another home may share it."""
    return files.is_link_path(home.attachments) or files.is_link_path(home.attachments.parent)


def list_resized_images(home: Home) -> list[Path]:
    """Return the copies of images that the host makes for model requests, without those still being written."""
    return sorted(
        Path(path)
        for path, status in walk_files(home.root / "cache" / "attachments" / "request-images")
        if not filesystem.is_link(status) and not (path.endswith(".tmp") and may_be_in_flight(path))
    )


def may_be_in_flight(path: Path | str) -> bool:
    """Return whether the file is so recent that a running host may still be about to use it."""
    try:
        return time.time() - os.lstat(path).st_mtime < _IN_FLIGHT_SECONDS
    except OSError:
        return True
