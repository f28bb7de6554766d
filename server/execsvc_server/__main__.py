"""`python -m execsvc_server` is the `execsvc` command."""

import sys

from execsvc_server.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
