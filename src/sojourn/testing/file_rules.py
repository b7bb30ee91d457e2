"""The API's limits on a request's files and size, counted apart from Sojourn's own so that tests can compare them."""

import base64
import io
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from sojourn.agent.models import facts_of, on_bedrock
from sojourn.testing.content import Json, inner_blocks
from sojourn.testing.prefixes import walk


def most_bytes(model: str) -> int:
    return 20_000_000 if on_bedrock(model) else 128_000_000


def file_violations(body: Json) -> Iterator[str]:
    blocks = [each for _, _, block in walk(body) for each in (block, *inner_blocks(block))]
    files = [block for block in blocks if _is_base64(block)]
    images, pdfs = ([f["source"]["data"] for f in files if f["type"] == kind] for kind in ("image", "document"))
    if not files:
        return
    most = 600 if facts_of(body["model"]).context_tokens >= 1_000_000 else 100
    most_pages, most_pixels = 100 if on_bedrock(body["model"]) else most, 2_000 if len(images) > 20 else 8_000
    if len(images) > most:
        yield f"A request may have at most {most} images."
    if any(len(image) > 5 * 1024 * 1024 for image in images):
        yield "image exceeds 5 MB maximum"
    with suppress(Exception):  # A test's stand-in for a file need not decode.
        if any(_longest_side(image) > most_pixels for image in images):
            yield f"At least one of the image dimensions exceed max allowed size: {most_pixels} pixels"
        if sum(map(_pages, pdfs)) > most_pages:
            yield f"A maximum of {most_pages} PDF pages may be provided."


def _is_base64(block: Json) -> bool:
    return block.get("type") in ("image", "document") and block.get("source", {}).get("type") == "base64"


def _longest_side(data: str) -> int:
    from PIL import Image

    return max(Image.open(io.BytesIO(base64.b64decode(data))).size)


@lru_cache(4)
def _pages(data: str) -> int:
    from pypdf import PdfReader

    return len(PdfReader(io.BytesIO(base64.b64decode(data))).pages)
