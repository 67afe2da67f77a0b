"""Folders that lie at the top of the repository and inside the installed package."""

from pathlib import Path


def bundled_folder(name: str) -> Path:
    package = Path(__file__).parents[1]
    checkout = package.parent.parent
    return checkout / name if package.parent.name == "src" else package / name
