import sys

from harnessd.ctl.main import main

sys.exit(main())
