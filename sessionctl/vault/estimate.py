"""How small some files would be once packed, from a few samples spread evenly over their bytes."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

import zstandard

from sessionctl.model import File
from sessionctl.system.files import require_local
from sessionctl.vault import container

_SAMPLES = 48
# What a sample costs is measured after the bytes before it, as it would be in an archive.
_SAMPLE, _CONTEXT = 32 << 10, 256 << 10
# An image or a file that was read again costs nothing, even far from its first copy.
_FAR_CONTEXT, _PROBE = 6 << 20, 2048


def _before(files: Sequence[File], index: int, end: int, size: int) -> bytes:
    """Up to `size` bytes that end at `end` of one file, reaching back into those before it."""
    parts: list[bytes] = []
    for file in reversed(files[: index + 1]):
        stop = file.size if parts else end
        require_local(file)
        with open(file.path, "rb") as source:
            source.seek(max(stop - size, 0))
            parts.append(source.read(min(stop, size)))
        if (size := size - len(parts[-1])) <= 0:
            break
    return b"".join(reversed(parts))


def _share_at(files: Sequence[File], offset: int) -> float:
    ends = list(accumulate(file.size for file in files))
    start = offset - offset % _SAMPLE
    stop = min(start + _SAMPLE, ends[-1])
    index = bisect_right(ends, stop - 1)
    end = stop - (ends[index] - files[index].size)
    data = _before(files, index, end, stop - start + _CONTEXT)
    context, sample = data[: start - stop], data[start - stop :]
    stream = container.compressor(min(ends[-1], _FAR_CONTEXT)).compressobj()
    if context:
        stream.compress(context)
        stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    share = len(stream.compress(sample) + stream.flush()) / max(len(sample), 1)
    if start > _CONTEXT:
        far = _before(files, index, end, _FAR_CONTEXT)[: -len(sample)]
        probes = [sample[at : at + _PROBE] for at in range(0, len(sample), _SAMPLE // 4)]
        # What the near context repeats is in the share already.
        costly = [probe for probe in probes if probe not in context]
        share *= sum(probe not in far for probe in costly) / len(costly) if costly else 1
    return share


def _packed_size(files: Sequence[File]) -> int:
    size = sum(file.size for file in files)
    with suppress(OSError):
        data = _before(files, len(files) - 1, files[-1].size, size)
        return len(container.compressor(size).compress(data))
    return size


def packed_share(groups: Sequence[Sequence[File]]) -> float:
    """Packed bytes over plain bytes, each group being packed as one. Unreadable ones count as 1."""
    ends = list(accumulate(sum(file.size for file in group) for group in groups))
    total = ends[-1] if ends else 0
    if len(groups) <= _SAMPLES and total <= _SAMPLES * _CONTEXT:  # less work than the samples
        return sum(map(_packed_size, filter(None, groups))) / total if total else 1.0
    count = min(_SAMPLES, total // _SAMPLE + len(groups)) if total else 0
    shares = []
    for number in range(count):
        position = (2 * number + 1) * total // (2 * count)
        index, share = bisect_right(ends, position), 1.0
        with suppress(OSError):
            share = _share_at(groups[index], position - (ends[index - 1] if index else 0))
        shares.append(share)
    return sum(shares) / count if count else 1.0
