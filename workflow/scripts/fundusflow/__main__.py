"""`python -m fundusflow`."""

import os
import sys

# Python puts the working directory first, where a user's statistics.py would hide the real one.
if not sys.flags.safe_path and sys.path[0] == os.getcwd():
    sys.path.append(sys.path.pop(0))

from fundusflow.cli.main import main

sys.exit(main())
