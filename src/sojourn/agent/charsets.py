"""Reading bytes as text, when their encoding is not given or is given wrongly."""

from typing import NamedTuple

_UTF_8 = ("ascii", "utf-8", "utf-8-sig")
_ENCODINGS = (
    *(*_UTF_8, "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp932", "cp949", "gb18030", "big5hkscs"),
)
"""Any other Windows code page gets Western text misread: with cp1250 or cp874, a quarter of price lists lose their £.

chardet's confidence is about as low when it is right as when it is wrong, so no threshold can refuse the wrong ones.
"""


class Decoded(NamedTuple):
    text: str | None
    """None if it is not text."""
    media_type: str | None
    """What the bytes look like."""
    guess: str | None = None
    """The code page that it was read in, if nothing but its letters spoke for that."""


def guessed(encoding: str) -> str:
    return f"This text is not UTF-8 and came with no charset, so its encoding was guessed: {encoding}."


def decode(data: bytes, charset: str | None = None) -> Decoded:
    import chardet

    found = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS, compat_names=False)
    # Servers label UTF-8 as ISO-8859-1 by default, and chardet names no encoding for a log full of colour codes.
    encoding = (found["encoding"] not in _UTF_8 and charset) or found["encoding"] or "utf-8"
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        return Decoded(None, found["mime_type"])
    if text.count("\0") > len(text) / 4:
        return Decoded(None, found["mime_type"])
    is_sure = charset or text.isascii() or encoding.startswith("utf")
    return Decoded(text, found["mime_type"], None if is_sure else encoding)
