"""Time `dcf solve`, as a whole process, on large generated environments."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

DCF = Path(sys.executable).with_name("dcf")
SIZES = ["--mechanisms", "8", "--operations", "5", "--length", "12", "--experiments", "4"]

if __name__ == "__main__":
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(1, 21):
            file = Path(folder, f"{seed}.yaml")
            file.write_bytes(
                subprocess.check_output([DCF, "generate", "--seed", str(seed), *SIZES])
            )
            started = time.perf_counter()
            subprocess.check_output([DCF, "solve", file])
            seconds.append(time.perf_counter() - started)
    print(f"median {median(seconds):.2f} s, slowest {max(seconds):.2f} s")
