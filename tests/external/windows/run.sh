#!/bin/bash
# Runs the tests beside it on a Windows build of Python, under Wine 10. Arguments go to pytest.
#
# It needs Linux on x86-64, root, debootstrap and micromamba. Wine comes from Debian 13, as older versions cannot load
# pydantic. All is installed into a temporary folder, or into $WINDOWS_DIR, which is kept for the next run. It runs in a
# chroot, with only loopback, in namespaces that end every process with the run.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
project=$(cd "$here/../../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
folder=$(realpath -m "${WINDOWS_DIR:-$scratch}")
root=$folder/root

if [ ! -d "$root/usr/lib/wine" ]; then
  debootstrap --variant=minbase trixie "$root" >/dev/null
  chroot "$root" apt-get install --yes --no-install-recommends wine wine64
fi
if [ ! -f "$root/opt/python/python.exe" ]; then
  micromamba create --quiet --yes --root-prefix "$folder/mamba" --prefix "$root/opt/python" --platform win-64 \
    --channel conda-forge python=3.11
fi
if [ ! -x "$folder/uvenv/bin/uv" ]; then
  "${PYTHON:-python3}" -m venv "$folder/uvenv"
  "$folder/uvenv/bin/pip" install --quiet uv
fi

rm -rf "$root/project"
"$folder/uvenv/bin/uv" build --quiet --wheel --out-dir "$root/project" "$project"
"$folder/uvenv/bin/uv" pip install --quiet --python "$folder/uvenv" --python-platform x86_64-pc-windows-msvc \
  --python-version 3.11 --target "$root/opt/python/Lib/site-packages" --compile-bytecode \
  --requirements "$project/pyproject.toml" pip pytest pytest-asyncio pytest-timeout hypothesis
cp "$root"/opt/python/Lib/site-packages/bin/*.exe "$root/opt/python/Scripts" # where pip would have put them
cp -r "$project/tests" "$project/pyproject.toml" "$root/project"

unshare --mount --net --pid --fork sh -c '
  root=$1; shift
  ip link set lo up && mount -t proc proc "$root/proc" && mount --rbind /dev "$root/dev" &&
    exec env -i HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin WINEDEBUG=-all XDG_RUNTIME_DIR=/tmp chroot "$root" sh -ec "$@"
' sh "$root" '
  cd /project
  export WINEPATH="Z:\opt\python;Z:\opt\python\Library\bin"
  wine /opt/python/python.exe -m pip install --quiet --no-deps --no-index --force-reinstall --no-warn-script-location *.whl
  wine /opt/python/python.exe -m pytest tests/external/windows -p no:cacheprovider "$@"
' sh "$@" </dev/null 2>&1 | cat
