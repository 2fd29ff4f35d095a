"""The same as `dalab pseudo-label`."""

from dalab_cli import main

if __name__ == "__main__":
    main("pseudo-label")
