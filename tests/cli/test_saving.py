"""Reports, baselines, drafts and exports are whole, or not there."""

import os
import stat
import subprocess
import sys

import pytest

from tests.parts import as_a_user, files_end_at
from toolveil import ConfigError
from toolveil.cli.people import exporting
from toolveil.support.files import check_can_save, save

pytest.importorskip("resource")  # these tests need POSIX
ROOM = 1 << 20


@pytest.fixture
def file(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/report.json"


def test_a_full_disk_keeps_the_old_file(file):
    file.write_text("old")
    with pytest.raises(ConfigError, match=r"cannot write .*report\.json: File too large"), files_end_at(ROOM):
        save(file, "x" * (ROOM + 1))
    assert [each.read_text() for each in file.parent.iterdir()] == ["old"]


def test_an_export_whose_last_piece_does_not_fit_is_removed(file):
    with pytest.raises(ConfigError, match=r"cannot write .*report\.json"), files_end_at(ROOM), exporting(file) as write:
        write(["x" * ROOM, "x"])
    assert not file.exists()


def test_an_export_leaves_an_existing_file_alone(file):
    file.write_text("old")
    with pytest.raises(ConfigError, match="File exists"), exporting(file):
        pass
    assert file.read_text() == "old"


@pytest.mark.parametrize(("private", "mode"), [(True, 0o600), (False, 0o640)])
def test_a_link_is_followed_and_the_mode_kept_unless_private(file, tmp_path, private, mode):
    file.touch()
    file.chmod(0o640)
    (tmp_path / "link").symlink_to(file)
    save(tmp_path / "link", "new", private=private)
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == ("new", mode)


def test_a_named_pipe_is_written_to_and_not_replaced(file):
    os.mkfifo(file)
    with os.fdopen(os.open(file, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        save(file, "new")
        assert (reader.read(), file.is_fifo()) == ("new", True)


def test_a_folder_that_cannot_be_made_is_named(file):
    file.touch()
    with pytest.raises(ConfigError, match=r"cannot write .*report\.json/a\.xml"):
        check_can_save(file / "a.xml")


@pytest.mark.parametrize("part", ["out", "out/report.json"])
def test_read_only_is_named(file, tmp_path, part):
    file.touch()
    (tmp_path / part).chmod(0o500)
    command = [*as_a_user(), sys.executable, "-m", "toolveil", "eval", "--sample=1", f"--json={file}"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, "is read-only" in ended.stderr) == (2, True)
