import os
import sys

from support import run_process

INNER = "from radiofix.util.jit import kernel\n@kernel\ndef step(x): return x + {}\n"
OUTER = """
from inner import step
from radiofix.util.jit import kernel
@kernel
def twice(x): return step(step(x))
print(twice(0), sum(twice.stats.cache_hits.values()))
"""


def run_kernels(folder, cache, increment):
    """What two calls add up to, and whether the caller came from the cache."""
    (folder / "inner.py").write_text(INNER.format(increment))
    if not (folder / "outer.py").exists():
        (folder / "outer.py").write_text(OUTER)
    environment = os.environ | {name: str(cache) for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")}
    result = run_process(sys.executable, "-B", folder / "outer.py", env=environment)
    assert (result.code, result.err) == (0, "")
    return tuple(map(int, result.out.split()))


def test_a_cached_kernel_is_reused_until_one_that_it_calls_changes(tmp_path):
    assert [run_kernels(tmp_path, tmp_path / "cache", step) for step in (1, 1, 20)] == [(2, 0), (2, 1), (40, 0)]


def test_kernels_are_right_with_no_writable_cache_folder(tmp_path):
    # Permissions do not stop root, but nobody can make a folder inside a file.
    blocker = tmp_path / "file"
    blocker.touch()
    assert [run_kernels(tmp_path, blocker / "cache", step)[0] for step in (1, 20)] == [2, 40]


def test_another_installation_uses_the_cache_and_a_damaged_file_is_made_again(tmp_path):
    for name in ("one", "other"):
        (tmp_path / name).mkdir()
    assert [run_kernels(tmp_path / name, tmp_path / "cache", 1) for name in ("one", "other")] == [(2, 0), (2, 1)]
    for path in tmp_path.glob("cache/*/*"):
        path.write_bytes(path.read_bytes()[:100])
    assert run_kernels(tmp_path / "one", tmp_path / "cache", 1) == (2, 0)
