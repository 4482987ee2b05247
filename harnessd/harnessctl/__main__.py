import sys

from harnessd.harnessctl.main import main

sys.exit(main())
