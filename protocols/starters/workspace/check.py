"""Run tests.py, and pass only on proof that it reached its end.

Exit status 0 is no proof, since the agent's code runs inside the tests and can exit early.
"""

import os
import secrets
import subprocess
import sys
from pathlib import Path

score = Path(os.environ.pop("DCF_SCORE"))
proof = secrets.token_hex()
program = "proof = input(); import tests; print(proof)"
done = subprocess.run([sys.executable, "-c", program], input=proof, capture_output=True, text=True)
has_passed = proof in done.stdout
print(done.stderr or ("Passed." if has_passed else "The tests did not finish."))
score.write_text("1" if has_passed else "0")
