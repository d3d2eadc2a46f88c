"""Model files, and the atomic writes beneath them."""

import json
import os
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from mollifier._runtime import blocks, storage
from mollifier._runtime.files import check_writable, read_text, replacing
from mollifier.errors import MollifierError

KIND = "forth model"
DETAILS = {"names": ["é", "a\nb"], "width": 10}
TENSORS = {"weights": np.arange(12, dtype=np.float32).reshape(3, 4).T, "none": np.zeros(0, int)}

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits and links")


@pytest.fixture
def path(tmp_path):
    storage.save(tmp_path / "a.mollifier", KIND, DETAILS, TENSORS)
    return tmp_path / "a.mollifier"


def load(path, kind=KIND):
    with storage.opened(path, kind) as (details, tensors, *_):
        return details, {name: tensor.tolist() for name, tensor in tensors.items()}


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_what_is_saved_comes_back_and_equal_contents_give_equal_bytes(path, tmp_path):
    assert load(path) == (DETAILS, {name: tensor.tolist() for name, tensor in TENSORS.items()})
    storage.save(tmp_path / "b", KIND, DETAILS, dict(reversed(TENSORS.items())))
    assert (tmp_path / "b").read_bytes() == path.read_bytes()


def test_a_file_cut_anywhere_is_refused(path):
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(MollifierError, match=r"cut short|not a mollifier model"):
            load(path)


def test_a_changed_byte_is_refused_or_changes_nothing(path):
    whole, contents = path.read_bytes(), load(path)
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            assert load(path) == contents, f"byte {place}"
        except MollifierError:
            continue


@pytest.mark.parametrize(
    ("contents", "says"),
    [
        (b"a\tknows\tb\n", "not a mollifier model"),
        (b"\x80\x04\x95 a pickle", "not a mollifier model"),
        (safetensors.numpy.save({"x": np.ones(2)}), "another program's tensors"),
        (safetensors.numpy.save({}, {"mollifier": "[1]"}), "damaged"),
        (safetensors.numpy.save({}, {"mollifier": "[" * 100_000}), "damaged"),
        (safetensors.numpy.save({}, {"mollifier": json.dumps({"format": 999})}), "Upgrade"),
    ],
    ids=["table", "pickle", "tensors", "list", "nested", "newer"],
)
def test_a_foreign_or_newer_file_is_named_as_such(contents, says, path):
    path.write_bytes(contents)
    with pytest.raises(MollifierError, match=says):
        load(path)


def test_a_changed_type_or_shape_is_refused(path):
    whole = path.read_bytes()
    for old, new in [(b'"F32"', b'"I32"'), (b"[4,3]", b"[3,4]")]:
        assert old in whole
        path.write_bytes(whole.replace(old, new))
        with pytest.raises(MollifierError, match="checksum"):
            load(path)


def test_details_stay_out_of_the_header_and_each_block_has_a_checksum(path):
    details, large = {"text": "x" * 100_000}, np.ones(blocks.BLOCK * 2 + 1, np.uint8)
    storage.save(path, KIND, details, {"large": large, "scalar": np.float32(2)})
    assert int.from_bytes(path.read_bytes()[:8], "little") < 1000
    assert len(safetensors.numpy.load_file(path)[".checksums"]) == 2 + 3 + 1
    with storage.opened(path, KIND) as saved:
        assert (saved.details, saved.format, saved.tensors["scalar"]) == (details, 3, 2)


@posix
def test_a_new_model_may_be_read_as_any_new_file_may(path, tmp_path):
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_model_of_the_other_interpreter_names_its_command(path):
    with pytest.raises(MollifierError, match=r"is a forth model, not a datalog.*`mollifier forth`"):
        load(path, "datalog model")


def test_a_missing_part_is_reported_as_damage(path):
    with (
        pytest.raises(MollifierError, match="damaged"),
        storage.opened(path, KIND) as saved,
    ):
        saved.tensors["absent"]


def test_a_model_is_known_by_its_contents_or_its_suffix(path, tmp_path):
    (tmp_path / "sort.d4").write_text(": sort ;")
    assert not storage.is_model(tmp_path / "sort.d4")
    assert storage.is_model(path.rename(tmp_path / "renamed.bin"))
    assert storage.is_model(tmp_path / "absent.mollifier")


@posix
def test_a_full_disk_leaves_the_earlier_file_whole(path):
    before = path.read_bytes()
    code = """import resource, sys, numpy
from mollifier import MollifierError
from mollifier._runtime import storage
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
try:
    storage.save(sys.argv[1], "forth model", {}, {"large": numpy.ones(10_000)})
except MollifierError as error:
    print(error)"""
    assert "earlier file is unchanged" in run_python(code, path).stdout
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@posix
def test_a_killed_writer_leaves_the_earlier_file_whole(path):
    before = path.read_bytes()
    code = """import signal, sys
from mollifier._runtime.files import replacing
with replacing(sys.argv[1]) as temporary:
    temporary.write_bytes(b"half")
    signal.raise_signal(signal.SIGKILL)"""
    assert run_python(code, path).returncode == -signal.SIGKILL
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["absent/a", "a.mollifier/a", ".", "a" * 300], ids=len)
def test_an_unwritable_path_is_refused_beforehand(name, path):
    with pytest.raises(MollifierError, match="cannot write"):
        check_writable(path.parent / name)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["a.mollifier", "a" * 250], ids=len)
def test_checking_a_writable_path_changes_nothing(name, path):
    before = path.read_bytes()
    check_writable(path.parent / name)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


@posix
def test_replacing_a_file_keeps_its_link_and_who_may_read_it(path, tmp_path):
    path.chmod(0o600)
    (tmp_path / "latest").symlink_to(path)
    with replacing(tmp_path / "latest") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "latest").is_symlink()
    assert path.read_text() == "new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_text_loses_its_mark_and_its_returns_or_says_where_it_is_not_text(path):
    path.write_bytes(b"\xef\xbb\xbfa\r\nb\r")
    assert read_text(path) == "a\nb\n"
    path.write_bytes(b"line\n" * 5000 + b"caf\xe9")
    with pytest.raises(MollifierError, match=r":5001: found the byte 0xe9"):
        read_text(path)
