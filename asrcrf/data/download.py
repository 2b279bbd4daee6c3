"""Archives downloaded into the user's cache. A folder there is complete and checked, or absent."""

import logging
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

from asrcrf.errors import InputError

logger = logging.getLogger(__name__)

MAX_UNPACKED_BYTES = 1 << 30
_TIMEOUT_SECONDS = 30


def fetch_archive(url: str, name: str, check: Callable[[Path], None]) -> Path:
    """Return the cache folder `name`, first filling it from the tar archive at `url` if need be.

    `check` sees the unpacked folder before it is published, and raises `InputError` to refuse it.
    """
    import filelock
    import pooch

    folder = pooch.os_cache("asrcrf") / name
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (
            filelock.FileLock(f"{folder}.lock"),
            tempfile.TemporaryDirectory(prefix="partial-", dir=folder.parent) as work,
        ):
            if not folder.is_dir():  # Another run may have fetched it while this one waited.
                logger.warning("downloading %s into %s", url, folder)
                archive, unpacked = Path(work, "archive"), Path(work, "unpacked")
                pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(url, archive, None)
                _unpack(archive, unpacked)
                check(unpacked)
                unpacked.rename(folder)
    except OSError as error:  # Network errors are of this kind too.
        raise InputError(str(error)) from None
    except (tarfile.TarError, EOFError, zlib.error):
        raise InputError("what arrived is not a whole tar archive") from None
    return folder


def _unpack(archive: Path, folder: Path) -> None:
    """Copy out plain files only, so that nothing can land outside `folder`."""
    folder.mkdir()
    total = 0
    with tarfile.open(archive) as members:
        for member in members:
            if member.isdir():
                continue
            target = (folder / member.name).resolve()
            content = members.extractfile(member) if member.isfile() else None
            if content is None or not target.is_relative_to(folder.resolve()):
                raise InputError(f"the archive's {member.name!r} is not a plain file inside it")
            total += member.size + tarfile.BLOCKSIZE
            if total > MAX_UNPACKED_BYTES:
                raise InputError(f"the archive unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as output:
                shutil.copyfileobj(content, output)
