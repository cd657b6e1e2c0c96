"""`python -m streamtu`."""

import sys

from streamtu.cli.main import main

sys.exit(main())
