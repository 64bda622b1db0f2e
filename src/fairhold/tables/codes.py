"""Codes made of digits. 042 and 0042 are two codes, though a spreadsheet writes either as 42."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

_DECIMAL = re.compile(r"(?:\+|(-))?(?=\.?\d)0*(\d*)(?:\.(\d*?)0*)?", re.ASCII)


def unpadded(key: str) -> str:
    """A number without the zeros and the sign that do not change it. Other text stays."""
    if not (number := _DECIMAL.fullmatch(key)):
        return key
    minus, whole, fraction = number.groups("")
    digits = (whole or "0") + (f".{fraction}" if fraction else "")
    return digits if digits == "0" else minus + digits


class Codes:
    """Finds which of the known keys a cell means."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known = set(known)
        padded = {key: bare for key in self._known if (bare := unpadded(key)) != key}
        rivals = Counter(padded.values())
        self.stripped = {
            bare: key
            for key, bare in padded.items()
            if rivals[bare] == 1 and bare not in self._known
        }
        """The padded codes that can still be told once they have lost their zeros."""

    def find(self, key: str) -> str:
        """The key itself if it is known, or else the one that it is with or without padding."""
        if key in self._known:
            return key
        return bare if (bare := unpadded(key)) in self._known else self.stripped.get(key, key)


def padded_at_some(tables: Iterable[Collection[str]]) -> dict[str, str]:
    """The codes that one table pads and another does not, each with its bare form.

    One table is written one way throughout, so two forms within it are two codes.
    """
    bare = [{key: unpadded(key) for key in keys} for keys in tables]
    apart = {form for each in bare for form, n in Counter(each.values()).items() if n > 1}
    shared = {key for each in bare for key, form in each.items() if key == form} - apart
    return {
        key: form for each in bare for key, form in each.items() if key != form and form in shared
    }
