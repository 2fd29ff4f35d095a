import configparser
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_wheel_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    packages = {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("dalab*/**/__init__.py")}
    assert set(setup["options"]["packages"].split()) == packages | {"dalab.configs"}
