"""How a table names sessions."""

from collections.abc import Iterable
from itertools import pairwise, takewhile

from sessionctl.cli import terminal

#: From this many columns on, a table has room for whole ids.
ROOMY = 120


def short_ids(ids: Iterable[str]) -> dict[str, str]:
    """Each id cut to a start that tells it from the others. A pipe gets them whole."""
    if not (width := terminal.width()):
        return {each: each for each in ids}
    usual, longest = (36, 48) if width >= ROOMY else (18, 28)
    lengths = dict.fromkeys(ids, usual)
    for pair in pairwise(sorted(lengths)):
        if pair[0][:usual] == pair[1][:usual]:
            shared = sum(takewhile(bool, map(str.__eq__, *pair)))
            for each in pair:
                lengths[each] = max(lengths[each], shared + 1)
    return {
        whole: whole[:length] if length <= longest else f"{whole[: longest - 12]}...{whole[-9:]}"
        for whole, length in lengths.items()
    }
