import os
import subprocess
import sys


def test_kernels_run_where_no_cache_folder_can_be_written(tmp_path):
    (tmp_path / "__pycache__").touch()  # numba's choice after ours
    (tmp_path / "home").touch()
    (tmp_path / "program.py").write_text(
        "from driftwarden.models.jit import kernel\n"
        "print(kernel(lambda x: x + 1)(1), kernel(lambda x: -x)(1))"
    )
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home" / "cache"))
    env = os.environ | folders | {"NUMBA_DISABLE_JIT": "0"}
    done = subprocess.run([sys.executable, tmp_path / "program.py"], env=env, capture_output=True, text=True)
    assert done.stdout == "2 -1\n"
    assert done.stderr.count("\n") == 1 and "NUMBA_CACHE_DIR" in done.stderr
