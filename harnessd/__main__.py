import sys

from harnessd.cli.main import main

sys.exit(main())
