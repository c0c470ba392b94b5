import shutil
from pathlib import Path

import pytest

from sim_assets.common.publish import staged_directory, withdraw


def publish(destination, text):
    with staged_directory(destination) as staging:
        (staging / "file").write_text(text)


def tree(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def killed_between_renames(tmp_path, monkeypatch):
    """A copy of the folder as a kill at that instant leaves it. In the original, `live`, the rename fails instead."""
    publish(tmp_path / "live/out", "old")
    rename = Path.rename

    def failing(path, target):
        if path.name == "new":
            shutil.copytree(tmp_path / "live", tmp_path / "killed")
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", failing)
        publish(tmp_path / "live/out", "new")
    assert not (tmp_path / "killed/out").exists()
    return tmp_path / "killed"


def test_an_exception_between_the_renames_leaves_the_old_folder(killed_between_renames, tmp_path):
    assert tree(tmp_path / "live") == {"out/file": "old"}


def test_a_writer_that_fails_after_a_kill_has_put_the_old_folder_back(killed_between_renames):
    with pytest.raises(ZeroDivisionError), staged_directory(killed_between_renames / "out"):
        raise ZeroDivisionError
    assert tree(killed_between_renames) == {"out/file": "old"}


def test_sweeping_after_a_kill_keeps_the_only_copy(killed_between_renames):
    (leftover,) = killed_between_renames.iterdir()
    withdraw(leftover)
    assert tree(killed_between_renames) == {"out/file": "old"} and not leftover.exists()


def test_withdrawing_after_a_kill_removes_everything(killed_between_renames):
    withdraw(killed_between_renames / "out")
    assert not list(killed_between_renames.iterdir())


def test_what_a_killed_withdrawal_left_does_not_come_back(tmp_path):
    (tmp_path / ".out.staging/old").mkdir(parents=True)
    withdraw(tmp_path / ".out.staging")
    assert not list(tmp_path.iterdir())
