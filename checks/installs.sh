#!/usr/bin/env bash
# Installs dalab outside the repository on a simulated server without libGL: by `make demo`, from a wheel and
# from a git URL. It downloads about 3 GB. Usage: checks/installs.sh
set -euo pipefail
repository_root=$(cd "$(dirname "$0")/.." && pwd)
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
cd "$temporary_directory"
git clone --quiet "$repository_root" clone
mkdir no-gl
touch no-gl/libGL.so.1  # the dynamic loader finds this empty file first, and fails to load it
export LD_LIBRARY_PATH=$temporary_directory/no-gl
export DALAB_CACHE=$temporary_directory/cache
bin_directory=$temporary_directory/clone/.venv/bin  # `make demo` creates it, and all three installations share it

# Checks that the installed package runs the demo, trains in the run directory $1, and loads every shipped config.
check_installation() {
    local run_directory=$1
    local expected_config_count
    expected_config_count=$(git -C clone ls-files 'configs/[!_]*/*.py' | wc -l)
    "$bin_directory/python" -c 'import dalab; assert "site-packages" in dalab.__file__, dalab.__file__'
    "$bin_directory/dalab" demo --steps 5 --out work_dirs/demo
    "$bin_directory/dalab" train demo/dacs.py --work-dir "$run_directory" --cfg-options train_cfg.max_iters=2
    "$bin_directory/python" - "$expected_config_count" <<'PYTHON'
import sys

from dalab.runs.config import get_shipped_config_directory, load_config

expected_count = int(sys.argv[1])
configs = [load_config(path) for path in get_shipped_config_directory().glob("[!_]*/*.py")]
assert len(configs) == expected_count, f"Expected {expected_count} configs, but {len(configs)} are installed."
PYTHON
}

echo "== make demo"
make -C clone demo DEMO_FLAGS="--steps 5"
"$bin_directory/pip" uninstall --quiet --yes dalab

echo "== a wheel"
"$bin_directory/pip" wheel --quiet --no-deps --wheel-dir wheel ./clone
"$bin_directory/pip" install --quiet --no-deps wheel/dalab-*.whl
check_installation from-wheel
"$bin_directory/pip" uninstall --quiet --yes dalab

echo "== a git URL"
"$bin_directory/pip" install --quiet --no-deps "git+file://$repository_root"
check_installation from-git
echo "All three installations work."
