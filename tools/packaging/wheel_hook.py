"""Has Hatchling put the library and the command line into the wheel.

NPUREF_CPU=aarch64 cross-compiles them.
"""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise ValueError("npuref has no editable install; install it without -e")
        cpu = os.environ.get("NPUREF_CPU", "x86_64")
        self._folder = tempfile.TemporaryDirectory()
        bundle = Path(self._folder.name)
        subprocess.run([Path(self.root, "tools/bundle"), bundle, cpu], check=True)
        (bundle / "lib/libnpuref_embedded.a").unlink()
        for part in ("bin", "lib"):
            build_data["force_include"][str(bundle / part)] = f"npuref/{part}"
        # The package calls the library through ctypes, so one wheel serves every Python.
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux_2_28_{cpu}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
