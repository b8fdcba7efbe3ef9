"""``python -m fastclf`` is the command line."""

from fastclf.cli.app import main

if __name__ == "__main__":
    main()
