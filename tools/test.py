"""The same as `dalab test`."""

from dalab_cli import main

if __name__ == "__main__":
    main("test")
