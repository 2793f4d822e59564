import stat

import pytest

from registry.files import open_atomically, write_atomically


def test_write_atomically_creates_private_file(tmp_path):
    write_atomically(path := tmp_path / "key", b"secret")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"secret", 0o600)


def test_open_atomically_keeps_original_after_error(tmp_path):
    (path := tmp_path / "data").write_bytes(b"old")
    with pytest.raises(RuntimeError), open_atomically(path) as file:
        file.write(b"new")
        raise RuntimeError
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def test_only_writer_deletes_partial_file_of_killed_process(tmp_path):
    (tmp_path / "data.partial").write_bytes(b"stale")
    with open_atomically(path := tmp_path / "data", is_only_writer=True) as file:
        file.write(b"new")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"new", [path])
