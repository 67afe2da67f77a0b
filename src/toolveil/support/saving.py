"""Files that a command writes for its user."""

import os
from pathlib import Path

from toolveil.errors import ConfigError
from toolveil.support.files import write_private


def save(file: Path, text: str, *, private: bool = True) -> None:
    """The old file stays until the new one is whole. Only its owner can read a `private` one."""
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
