"""Checksums that identify the training data of a checkpoint."""

import zlib
from collections.abc import Buffer, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class DataFingerprint:
    """`--resume` refuses data whose fingerprint differs from the checkpoint's.

    `labels` covers whatever `inputs` does not. A format-1 checkpoint stores `inputs` only, so that
    checksum must never change for the same data.
    """

    inputs: str
    labels: str = ""


def compute_checksum(values: Iterable[str | Buffer]) -> int:
    """Return the CRC-32 of the concatenated `values`."""
    checksum = 0
    for value in values:
        content = value.encode(errors="replace") if isinstance(value, str) else value
        checksum = zlib.crc32(content, checksum)
    return checksum


def compute_fingerprint(values: Iterable[str | Buffer]) -> str:
    return f"{compute_checksum(values):08x}"
