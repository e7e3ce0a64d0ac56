import sys
from pathlib import Path

sys.exit(Path("answer.txt").read_text() != f"It is {sys.argv[1]}.")
