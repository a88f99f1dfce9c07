"""`python -m p2prec`."""

import sys

from p2prec.cli.main import main

sys.exit(main())
