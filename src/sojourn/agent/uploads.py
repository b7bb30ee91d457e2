"""Which messages are too large for Temporal's history, and so travel through the store."""

from collections.abc import Sequence

from sojourn.agent.files import MB, File, to_sent
from sojourn.core.errors import Refused
from sojourn.core.inputs import Upload
from sojourn.core.text import clean, size

MAX_MESSAGE_BYTES = 10 * MB
MAX_FILES, MAX_FILES_BYTES = 20, 50 * MB
INLINE_BYTES = 16_000


class BadFiles(Refused):
    """No session of the agent would take a message with these files."""


def require_within_limits(files: Sequence[File]) -> None:
    if len(files) > MAX_FILES or sum(len(file.data) for file in files) > MAX_FILES_BYTES:
        raise BadFiles(f"A message takes up to {MAX_FILES} files and 50 MB of them; send them in parts.")


def inline_or_upload(text: str, files: Sequence[File]) -> str | Upload:
    if size(text) > MAX_MESSAGE_BYTES:
        raise Refused(f"The message is {size(text):,} bytes, over the limit of 10 MB; send it in parts.")
    require_within_limits(files)
    if not files and (size(text) <= INLINE_BYTES or text.isspace()):
        return text[:INLINE_BYTES]
    return Upload(text=clean(text), sent=list(map(to_sent, files)))
