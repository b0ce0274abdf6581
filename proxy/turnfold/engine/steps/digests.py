"""Digests of runs of messages, under which the steps cache their work."""

import hashlib
from collections.abc import Iterator

from turnfold.transcript import Transcript


def digest_of(history: Transcript, indices: range, seed: bytes = b"") -> bytes:
    """Return the last of the `running_digests`."""
    messages = history.messages[indices.start : indices.stop]
    return hashlib.sha256(b"".join([seed, *[message.digest for message in messages]])).digest()


def running_digests(history: Transcript, indices: range, seed: bytes = b"") -> Iterator[bytes]:
    """Yield for each of the messages a digest of it and of those before it."""
    running = hashlib.sha256(seed)
    for index in indices:
        running.update(history.messages[index].digest)
        yield running.digest()
