"""Starts the validation panel: python app.py [RUN...]. It takes the options of `annotate`."""

import sys

if __name__ == "__main__":
    try:
        from gen_testing.cli import main
    except ModuleNotFoundError as error:
        sys.exit(f"This Python lacks {error.name}. Run `make demo`, then .venv/bin/python app.py.")

    main(["annotate", *sys.argv[1:]], prog_name="gen-testing", obj="python app.py")
