"""Checks that Kernel Tuner itself loads our cache, and that our T4 results meet the schema that it ships.

usage: python kernel_tuner_check.py KERNELCAST, with the package `kernel_tuner` installed
"""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import jsonschema  # type: ignore[import-not-found, import-untyped, unused-ignore]
import kernel_tuner  # type: ignore[import-not-found, import-untyped, unused-ignore]

EXAMPLE = Path(__file__).parent.parent / "examples/matmul_tiled"
# A tile of 32 does not divide it, so one candidate is rejected.
SIDE = 2032

with tempfile.TemporaryDirectory() as folder:
    cache, t4 = Path(folder, "cache.json"), Path(folder, "t4.json")
    options = f"--device h200 --size m={SIDE},n={SIDE},k={SIDE} --json".split()
    files = ["--kernel-tuner-cache", str(cache), "--t4", str(t4)]
    ranking = json.loads(
        subprocess.check_output([sys.argv[1], "tune", EXAMPLE / "matmul_tiled.toml", *options, *files])
    )

    schema = Path(kernel_tuner.__file__).parent / "schema/T4/1.0.0/results-schema.json"
    jsonschema.validate(json.loads(t4.read_text()), json.loads(schema.read_text()))

    # Replaying a cache needs none of the kernel's arguments.
    warnings.filterwarnings("ignore", ".*argument.*lists do not match")
    source = (EXAMPLE / "matmul_tiled.cu").read_text()
    results, _ = kernel_tuner.tune_kernel(
        "matmul_tiled",
        source,
        (SIDE, SIDE, SIDE),
        [],
        {"TILE": [4, 8, 16, 32]},
        block_size_names=["TILE"],
        lang="CUDA",
        cache=str(cache),
        simulation_mode=True,
        quiet=True,
    )
    theirs = {result["TILE"]: result["time"] for result in results if "__error__" not in result}
    ours = {candidate["defines"]["TILE"]: 1e3 * candidate["time_s"] for candidate in ranking["candidates"]}
    assert theirs == ours and len(ours) == 3 and len(results) == 4, (theirs, ours)

    # To add results of its own, it opens the file up and closes it again.
    before = json.loads(cache.read_text())
    kernel_tuner.util.read_cache(str(cache), open_cache=True)
    kernel_tuner.util.close_cache(str(cache))
    assert json.loads(cache.read_text()) == before

print("Kernel Tuner loads the cache, and the T4 results meet their schema")
