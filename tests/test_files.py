"""A write that fails leaves earlier results whole, and one that works acts like a plain write."""

import errno
import os

import pytest

from regsysid._files import write_atomically

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and resource limits")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@posix
def test_running_out_of_room_in_the_second_file_leaves_both(tmp_path):
    import resource

    write_atomically({tmp_path / "a": "old", tmp_path / "b": "old"})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match="b'") as raised:
            write_atomically({tmp_path / "a": "new", tmp_path / "b": "0" * 2**21})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert contents(tmp_path) == {"a": "old", "b": "old"}


def test_an_interruption_leaves_no_trace(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    write_atomically({tmp_path / "a": "old"})
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_atomically({tmp_path / "a": "new"})
    assert contents(tmp_path) == {"a": "old"}


def test_a_folder_in_the_way_is_found_before_anything_moves(tmp_path):
    (tmp_path / "b").mkdir()
    with pytest.raises(OSError, match="b'"):
        write_atomically({tmp_path / "a": "new", tmp_path / "b": "new"})
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


@posix
def test_links_permissions_and_pipes_survive(tmp_path):
    file, link, pipe = (tmp_path / name for name in ("file", "link", "pipe"))
    file.touch(0o600)
    link.symlink_to(file)
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_atomically({link: "new", pipe: "through"})
        assert reader.read() == "through"
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)
    assert link.is_symlink()
