import ast
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np
import pytest

from p2prec.kernels import cache
from p2prec.kernels.simd import kernel

PACKAGE = Path(cache.__file__).parents[1]

PROBE = """
from p2prec.kernels.simd import LANES, kernel
from p2prec.streams import GOLDEN_GAMMA

@kernel
def probe():
    return LANES, GOLDEN_GAMMA % 256

print(*map(int, probe()), "loaded" if probe.stats.cache_hits else "compiled")
"""


def scale(values):
    return 2 * values.sum()


def loaded(function, *arguments):
    """Whether a process that calls the kernel for the first time finds it on disk."""
    fresh = kernel(function)
    assert fresh(*arguments) == function(*arguments)
    return bool(fresh.stats.cache_hits)


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    """Only the temporary folder can be written to. Returns the place that is tried first there."""
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "_HERE", tmp_path / "file")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"p2prec-kernels-{os.getuid()}-0"


def test_a_change_to_inlined_code_or_to_the_processor_recompiles(tmp_path):
    def probe(**settings):
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": ""} | settings
        command = [sys.executable, "-B", tmp_path / "probe.py"]
        return subprocess.check_output(command, env=environment, text=True).strip()

    def edit(name, old, new):
        path = tmp_path / "p2prec" / name
        path.write_text(path.read_text().replace(old, new))

    shutil.copytree(PACKAGE, tmp_path / "p2prec", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "p2prec" / "__init__.py").write_text("")
    (tmp_path / "probe.py").write_text(PROBE)
    assert probe() == "16 21 compiled"
    assert probe(NUMBA_CPU_NAME="generic") == "16 21 compiled"
    assert probe() == "16 21 loaded"
    edit("kernels/simd.py", "LANES = 16", "LANES = 32")
    assert probe() == "32 21 compiled"
    edit("streams.py", "7F4A7C15", "7F4A7C17")
    assert probe() == "32 23 compiled"


def test_kernels_import_nothing_of_ours_that_the_cache_does_not_watch():
    for source in cache.SOURCES:
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("p2prec"):
                module = PACKAGE.parent.joinpath(*node.module.split("."))
                assert {module.with_suffix(".py"), module / "__init__.py"} & {*cache.SOURCES}


def test_each_signature_and_each_enclosed_value_has_a_file_of_its_own(homeless):
    def adding(step):
        return lambda value: value + step

    calls = (scale, np.ones(3)), (scale, np.ones(3, np.int32)), (adding(1), 1), (adding(2), 1)
    assert [loaded(*call) for call in calls * 2] == [False] * 4 + [True] * 4
    assert len(list(homeless.iterdir())) == 4
    assert homeless.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("flaw", ["writable", "link", "foreign"])
def test_a_folder_that_another_user_could_have_planted_is_passed_over(homeless, flaw):
    assert not loaded(scale, np.ones(3))
    if flaw == "writable":
        homeless.chmod(0o777)
    elif flaw == "link":
        homeless.symlink_to(homeless.rename(homeless.with_name("elsewhere")))
    elif os.getuid() == 0:
        os.chown(homeless, 54321, 54321)
    else:
        pytest.skip("needs root, to give a folder away")
    assert [loaded(scale, np.ones(3)) for _ in range(2)] == [False, True]
    assert cache.folder() == homeless.with_name(f"p2prec-kernels-{os.getuid()}-1")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: os.truncate(path, 0),
        lambda path: os.truncate(path, 500),
        Path.unlink,
        lambda path: path.chmod(0o666),
    ],
    ids=["empty", "cut", "gone", "writable"],
)
def test_a_spoilt_file_is_compiled_again(homeless, spoil):
    loaded(scale, np.ones(3))
    spoil(*homeless.iterdir())
    assert [loaded(scale, np.ones(3)) for _ in range(2)] == [False, True]


def test_kernels_run_with_nowhere_to_keep_them(homeless, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(homeless.with_name("file")))
    assert [loaded(scale, np.ones(3)) for _ in range(2)] == [False, False]


def test_only_old_files_of_other_code_are_removed(homeless):
    loaded(scale, np.ones(3))
    (ours,), old, recent = homeless.iterdir(), homeless / "old", homeless / "recent"
    old.touch(), recent.touch()
    os.utime(ours, (0, 0)), os.utime(old, (0, 0))
    loaded(scale, np.ones(3, np.int32))
    assert (ours.exists(), old.exists(), recent.exists()) == (True, False, True)
