"""Writing so that nothing is lost: checked first, and whole or not at all."""

import math
import os
import platform
import re
import secrets
import shutil
import sys
import threading
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from fuselet.errors import InputError
from fuselet.formats import side_files
from fuselet.formats.common import naming
from fuselet.formats.zarr_reading import is_store

PROBE = 1 << 16
RECENT = 8 << 20  # bytes at the end of a growing file, which may still change


def check_destination(path: Path, overwrite: bool, sources: Iterable[Path] = ()) -> None:
    """Refuse a path that cannot or must not be written. Missing folders will be made."""
    with naming(path, "write"):
        target = path.resolve()
        if target.exists():
            if not (is_store(target) if path.suffix.lower() == ".zarr" else target.is_file()):
                raise InputError(f"{path} is a folder or a device, or of another kind; give a file name")
            if _holds_any(target, sources):
                raise InputError(f"{path} is one of the sources, which are never overwritten; choose another name")
            if not overwrite:
                raise InputError(f"{path} already exists; choose another name, or pass --overwrite")
        folder = next(parent for parent in target.parents if parent.exists())
        _probe(folder)


@contextmanager
def atomic(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden name to write to, which becomes `path` once the block has ended well."""
    target = path.resolve()
    partial = _hidden_beside(target, path.suffix)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            partial.touch(0o600)  # private until it has the old file's permissions
        with _written_behind(partial):
            yield partial
        with partial.open("rb+") as file:
            # Some encoders say nothing when the disk fills up under them. Then this fails too.
            size = file.seek(0, os.SEEK_END)
            file.write(bytes(PROBE))
            file.flush()
            file.truncate(size)
            os.fsync(file.fileno())
        if not overwrite:
            check_destination(path, overwrite)  # another program may have written it meanwhile
        if target.exists():
            _take_permissions(target, partial)
        stale = side_files.stale_beside(path, target)
        partial.replace(target)
        for old in stale:
            old.unlink(missing_ok=True)
        for ending, new in side_files.added_to(partial).items():
            new.replace(f"{path}{ending}")
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        for own in (partial, *side_files.added_to(partial).values()):
            own.unlink(missing_ok=True)


@contextmanager
def _written_behind(path: Path) -> Iterator[None]:
    """Send a growing file to the disk as the work goes on, so that it neither fills the cache nor is waited for."""
    done = threading.Event()

    def send() -> None:
        while sys.platform == "linux" and not done.wait(0.02):
            with suppress(OSError), path.open("rb") as file:
                if (behind := file.seek(0, os.SEEK_END) - RECENT) > 0:
                    os.posix_fadvise(file.fileno(), 0, behind, os.POSIX_FADV_DONTNEED)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(send)
        try:
            yield
        finally:
            done.set()


def check_folder(path: Path, overwrite: bool, sources: Iterable[Path] = ()) -> None:
    """The same for a result that is a folder."""
    with naming(path, "write"):
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, but this result is a folder; choose another name")
        if path.exists() and _holds_any(path, sources):
            raise InputError(f"{path} holds sources, which are never overwritten; choose another name")
        if path.exists() and any(not own.name.startswith(".") for own in path.iterdir()) and not overwrite:
            raise InputError(f"{path} is not empty; choose another name, or pass --overwrite")
        _probe(next(own for own in path.resolve().parents if own.exists()))


@contextmanager
def filled_folder(path: Path, replaced: str) -> Iterator[Path]:
    """Nothing is moved in until all is written. Of what is there, only the pattern's and the new names go."""
    target = path.resolve()
    partial = _hidden_beside(target, "")
    try:
        partial.mkdir(parents=True)
        yield partial
        if not target.exists():
            partial.rename(target)
            return
        for old in [own for own in target.iterdir() if re.fullmatch(replaced, own.name)]:
            _remove(old)
        for new in list(partial.iterdir()):
            shutil.move(new, target / new.name)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def atomic_store(path: Path) -> Iterator[Path]:
    """As `atomic`, for a folder that is one result. The old one is removed only when the new one has its name."""
    target = path.resolve()
    clear_partials(target.parent)
    partial, old = _hidden_beside(target, ""), _hidden_beside(target, "")
    try:
        partial.mkdir(parents=True)
        yield partial
        if target.exists():
            shutil.copymode(target, partial)
            target.rename(old)
        partial.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _holds_any(target: Path, sources: Iterable[Path]) -> bool:
    """By the files themselves, since names that differ in case may be the same."""
    places = {own for source in sources for own in (source, *(source.resolve().parents if target.is_dir() else ()))}
    return any(map(target.samefile, places))


def _probe(folder: Path) -> None:
    (path := _hidden_beside(folder / "any", "")).touch(exist_ok=False)
    path.unlink()


def _hidden_beside(target: Path, suffix: str) -> Path:
    return target.with_name(f"{_prefix()}{os.getpid()}t{_birth(os.getpid()):.0f}-{secrets.token_hex(4)}{suffix}")


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def clear_partials(folder: Path) -> None:
    """Remove what processes of this machine left half written when they were killed."""
    for path in folder.glob(f"{_prefix()}*"):
        mark = path.name.removeprefix(_prefix()).partition("-")[0]
        if (found := re.fullmatch(r"(\d+)t(\d+)", mark)) and abs(_birth(int(found[1])) - int(found[2])) > 2:
            with suppress(OSError):
                _remove(path)


def _prefix() -> str:
    return f".partial-{zlib.crc32(os.fsencode(platform.node())):08x}-"


def _birth(process: int) -> float:
    """In seconds from the machine's start, which some systems know only roughly. Process numbers are used again."""
    with suppress(psutil.Error):
        return max(psutil.Process(process).create_time() - psutil.boot_time(), 0)
    return math.inf


def _take_permissions(old: Path, new: Path) -> None:
    if sys.platform == "win32":  # a file has its folder's, and a read-only one could be neither moved nor removed
        return
    status = old.stat()
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):  # only root may give a file away
            os.chown(new, owner, group)
    with suppress(PermissionError):  # some file systems have no permissions
        shutil.copystat(old, new)  # with access lists
        os.utime(new)


def write_text(path: Path, pieces: Iterable[str], overwrite: bool) -> None:
    with (
        atomic(path, overwrite) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.writelines(pieces)
