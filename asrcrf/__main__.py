import sys

from asrcrf.cli import main

sys.exit(main())
