"""Private audit keys that lie where a gateway's files do, and moving them away."""

import re
from pathlib import Path

from toolveil.errors import ConfigError
from toolveil.support.files import write_private

_NAMED_BY_ID = re.compile(r"[0-9a-f]{16}")


class PrivateKeys:
    def __init__(self, home: Path, keys_folder: Path) -> None:
        # The second is where keys begin, and where they stay if `store.keys` is later pointed at a copy.
        self._folders = (keys_folder, home / "keys", home)

    def at_hand(self) -> list[Path]:
        files = (file for folder in self._folders for pattern in ("*.pem", "*/*.pem") for file in folder.glob(pattern))
        usual = [folder / "private" for folder in self._folders[:2]]
        keys = (file for file in files if file.parent in usual or _NAMED_BY_ID.fullmatch(file.stem))
        return sorted({file.parent.resolve() / file.name for file in keys})  # each once, however it is reached

    def check_is_away(self, place: Path) -> None:
        # `private` may be a link to that very place, and moving a key onto itself would delete it.
        folders = {*self._folders, *(file.parent for file in self.at_hand())}
        if any(place.resolve().is_relative_to(folder.resolve()) for folder in folders):
            raise ConfigError(f"{place} is inside the state or keys folder; choose a place away from the gateway")

    def move_to(self, folder: Path) -> list[Path]:
        """A key is deleted only once its copy is on disk, and replaces no other."""
        self.check_is_away(folder)
        moved = []
        for file in self.at_hand():
            key, copy = file.read_bytes(), folder / file.name
            if copy.exists() and copy.read_bytes() != key:
                raise ConfigError(f"{copy} exists and is another key; choose another folder")
            if not file.is_symlink() and copy.exists() and not copy.is_symlink() and copy.samefile(file):
                raise ConfigError(f"{copy} is the same file as {file}; choose another folder")  # mounted twice
            write_private(copy, key)
            file.unlink()
            moved.append(copy)
        return moved
