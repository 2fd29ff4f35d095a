#!/usr/bin/env bash
# Installs dalab into a project on upstream MMSegmentation 1.2.2, as docs/installation.md describes, and trains there.
# It requires micromamba, or CONDA=conda. Usage: checks/upstream.sh [DIRECTORY in which to keep the environment]
set -euo pipefail
repository_root=$(cd "$(dirname "$0")/.." && pwd)
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
environment_directory=$(realpath --canonicalize-missing "${1:-$temporary_directory/environment}")
install_page=docs/installation.md
install_heading='## In an existing MMSeg project'

run_pip() {
    "$environment_directory/bin/python" -m pip "$@"
}

list_installed_packages() {
    run_pip list --format freeze | sort
}

if [ ! -d "$environment_directory" ]; then
    "${CONDA:-micromamba}" create --yes --quiet --prefix "$environment_directory" --channel conda-forge mmcv=2.1.0 pip
    run_pip install --quiet mmsegmentation==1.2.2 ftfy regex prettytable matplotlib scipy 'numpy<2' \
        'opencv-python-headless<4.11' 'setuptools<80'
fi
cd "$temporary_directory"
git clone --quiet "$repository_root" clone
run_pip uninstall --quiet --yes dalab
list_installed_packages > packages_before.txt

# Run the pip commands in the first code block of the manual's section.
if ! sed -n "/^$install_heading\$/,/^\`\`\`\$/p" "clone/$install_page" | grep '^pip ' > install.sh; then
    echo "$install_page has no pip commands under '$install_heading'." >&2
    exit 1
fi
(cd clone && PATH=$environment_directory/bin:$PATH bash -e ../install.sh > /dev/null)
if replaced_packages=$(list_installed_packages | comm -13 - packages_before.txt | grep .); then
    echo "The installation replaced: $replaced_packages" >&2
    exit 1
fi
DALAB_CACHE=$temporary_directory/cache "$environment_directory/bin/python" "$repository_root/checks/upstream_training.py"
echo "dalab works in the upstream project, and changed none of its packages."
