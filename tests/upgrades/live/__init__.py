"""The first release's own code.

The archive is `git archive 253ae4e sojourn workflows activities | xz -9`, so that a checkout needs no history.
"""

import tarfile
from pathlib import Path

RELEASE = "253ae4e"


def unpack_release(folder):
    """As it installs, with the workflows and the activities inside the package."""
    with tarfile.open(Path(__file__).parent / f"{RELEASE}.tar.xz") as archive:
        assert archive.pax_headers["comment"].startswith(RELEASE)
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Debian 12's Python, 3.11.2, has none.
        archive.extractall(folder)
    for name in ("workflows", "activities"):
        (folder / name).rename(folder / "sojourn" / name)
    return folder
