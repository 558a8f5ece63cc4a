import errno
import signal
from pathlib import Path

import pytest

from knotsmith import InputError
from knotsmith.core.files import MANIFEST, STAMP, write_file, write_folder


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != MANIFEST}


def test_a_new_set_replaces_its_owners_old_one_and_nothing_else(tmp_path):
    (tmp_path / "notes").write_text("mine")
    write_folder(tmp_path, {"a": "1", "old": "1"}, owner="first")
    write_folder(tmp_path, {"b": "1"}, owner="second")
    write_folder(tmp_path, {"a": "2"}, owner="first", overwrite=True)
    assert contents(tmp_path) == {"notes": "mine", "a": "2", "b": "1"}


@pytest.mark.parametrize("written_first", [False, True])
def test_a_users_file_or_edit_is_never_replaced_unasked(tmp_path, written_first):
    if written_first:
        write_folder(tmp_path, {"b": "1"}, owner="unit")
    (tmp_path / "b").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        write_folder(tmp_path, {"a": "2", "b": "2"}, owner="unit")
    write_folder(tmp_path, {}, owner="unit")
    assert contents(tmp_path) == {"b": "mine"}
    write_folder(tmp_path, {"b": "2"}, owner="unit", overwrite=True)
    assert contents(tmp_path) == {"b": "2"}


def test_a_lone_file_is_replaced_unasked_only_by_the_same_bytes(tmp_path):
    for _ in range(2):
        write_file(tmp_path / "ours", STAMP)
    with pytest.raises(InputError, match="exists"):
        write_file(tmp_path / "ours", f"{STAMP}, later")
    assert contents(tmp_path) == {"ours": STAMP}


def test_a_full_disk_leaves_the_earlier_output_whole(tmp_path, monkeypatch):
    write_folder(tmp_path, {"a": "1", "b": "1"}, owner="unit")
    write = Path.write_bytes

    def fill_up(path, data):
        if data == b"3":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    for folder in (tmp_path, tmp_path / "new" / "deeper"):
        with pytest.raises(OSError, match="No space"):
            write_folder(folder, {"a": "2", "b": "3"}, owner="unit", overwrite=True)
    assert contents(tmp_path) == {"a": "1", "b": "1"}


def test_ctrl_c_waits_until_the_set_is_whole(tmp_path, monkeypatch, request):
    # A test run in the background starts with Ctrl-C ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    rename = Path.replace

    def interrupted(path, target):
        signal.raise_signal(signal.SIGINT)
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_folder(tmp_path, {"a": "1", "b": "1"}, owner="unit")
    assert contents(tmp_path) == {"a": "1", "b": "1"}


def test_a_manifest_cannot_point_outside_its_folder(tmp_path):
    write_folder(tmp_path / "out", {"victim": "1"}, owner="unit")
    (tmp_path / "victim").write_text("1")
    manifest = tmp_path / "out" / MANIFEST
    manifest.write_text(manifest.read_text().replace('"victim"', '"../victim"'))
    write_folder(tmp_path / "out", {}, owner="unit", overwrite=True)
    assert (tmp_path / "victim").exists()
