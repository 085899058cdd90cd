"""Starts the validation panel: python app.py RUN..."""

import sys

from gen_testing.cli import main

if __name__ == "__main__":
    main(["annotate", *sys.argv[1:]], prog_name="gen-testing")
