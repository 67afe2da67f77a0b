"""Files that are whole and on disk when the write returns, and the folders that come with the package."""

import os
import tempfile
from pathlib import Path

from toolveil.errors import ConfigError


def sync_folder(folder: Path) -> None:
    if os.name == "posix":  # elsewhere a folder cannot be opened
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_private(path: Path, data: bytes) -> None:
    """Only its owner can read the file, and sees all of it or none."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
    sync_folder(path.parent)


def save(file: Path, text: str, *, private: bool = True) -> None:
    """For a file that the user named. The old file stays until the new one is whole."""
    data = text.encode(errors="backslashreplace")
    try:
        if _is_stream(file):
            file.write_bytes(data)
            return
        mode = file.stat().st_mode if file.exists() else _usual_mode()
        write_private(file.resolve(), data)
        if not private:
            file.chmod(mode)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ConfigError(f"cannot write {file}: {error.strerror}") from None


def check_can_save(file: Path) -> None:
    """For before a long run. Makes the file's folder."""
    if _is_stream(file):
        return
    folder = file.resolve().parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot write {file}: {error.filename}: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise ConfigError(f"cannot write {file}: its folder is read-only")
    if file.exists() and not os.access(file, os.W_OK):
        raise ConfigError(f"cannot write {file}: it is read-only")


def _is_stream(file: Path) -> bool:
    """Such as /dev/null or a named pipe, which must not be replaced by a file."""
    return file.exists() and not file.is_file()


def _usual_mode() -> int:
    mask = os.umask(0o077)  # it can only be read by setting it
    os.umask(mask)
    return 0o666 & ~mask


def bundled_folder(name: str) -> Path:
    """A folder that lies at the top of the repository, and inside the installed package."""
    package = Path(__file__).parents[1]
    return package.parents[1] / name if package.parent.name == "src" else package / name
