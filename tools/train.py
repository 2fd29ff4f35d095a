"""The same as `dalab train`."""

from dalab_cli import main

if __name__ == "__main__":
    main("train")
