"""Finding files, and writing them so that an interrupt or a full disk leaves nothing half written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from knockon.errors import InputError


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a temporary path with the same suffix, and renames it to `path` if the block succeeds."""
    target = Path(path)
    temporary = target.parent / f".{os.urandom(4).hex()}.{target.name}"
    try:
        temporary.touch()
        yield temporary
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def existing(path: str | os.PathLike[str]) -> Path:
    """A local file or folder that the user named."""
    if not os.path.exists(found := Path(os.path.expanduser(path))):  # noqa: PTH110, PTH111 (these never raise)
        raise InputError(f"There is no file {str(path)[:200]}. Check the name and the working folder.")
    return found
