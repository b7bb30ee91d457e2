"""A Bloom filter of some texts, which can say that a word is nowhere in them, not even inside another word.

It has a bit for each run of four bytes, so it says nothing of a shorter word.
"""

from pydantic import ConfigDict

from sojourn.core.wire import Wire

RUN = 4
MOST_BYTES = 65_536
MOST_SHARE = 0.05
"""Of the texts' size. Text with few repeats, such as base64, fills such a sieve, which then rules out less."""
MOST_FILL = 0.05
_MIX = 0x9E3779B97F4A7C15


def folded(text: str) -> str:
    """Equal wherever `re.I` would match, which takes the Turkish dotted and dotless letters for an i."""
    return text.replace("\u0130", "i").replace("\u0131", "i").casefold()


class Sieve(Wire):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    bits: bytes

    def may_have(self, word: str) -> bool:
        return all(self.bits[(hashed >> 3) % len(self.bits)] >> (hashed & 7) & 1 for hashed in _hashes(_encoded(word)))


class SieveMaker:
    def __init__(self) -> None:
        self._bits, self._words, self._size = bytearray(MOST_BYTES), set[bytes](), 0

    def add(self, text: str) -> None:
        data, bits = _encoded(text), self._bits
        new = set(data.split()) - self._words
        self._words |= new
        self._size += len(data)
        for word in new:
            for hashed in _hashes(word):
                bits[(hashed >> 3) % MOST_BYTES] |= 1 << (hashed & 7)

    def sieve(self) -> Sieve:
        """Folded in half for as long as it is too large, or would still be sparse."""
        bits, size = int.from_bytes(self._bits, "little"), MOST_BYTES
        while size > 1:
            half = size * 8 // 2
            smaller = bits >> half | bits & ((1 << half) - 1)
            if size <= self._size * MOST_SHARE and smaller.bit_count() > half * MOST_FILL:
                break
            bits, size = smaller, size // 2
        return Sieve(bits=bits.to_bytes(size, "little"))


def _encoded(text: str) -> bytes:
    return folded(text).encode(errors="surrogatepass")


def _hashes(word: bytes) -> list[int]:
    return [int.from_bytes(word[start : start + RUN]) * _MIX >> 32 for start in range(len(word) - RUN + 1)]
