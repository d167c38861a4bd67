#!/usr/bin/env bash
# Installs gputex into a clean environment outside the checkout, makes that and HOME read-only, and runs the demo.
# Usage: package_check.sh PYTHON wheel|sdist|git, where PYTHON has the "build" package.
set -euo pipefail
python=$(command -v "$1") kind=$2 root=$PWD
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT

case $kind in
    wheel | sdist)
        "$python" -m build --outdir "$scratch/dist" >"$scratch/build.log" 2>&1 || { cat "$scratch/build.log"; exit 1; }
        [ "$kind" = wheel ] && package=("$scratch"/dist/*.whl) || package=("$scratch"/dist/*.tar.gz) ;;
    git) package=("git+file://$root") ;;
    *) echo "unknown kind: $kind" >&2; exit 2 ;;
esac
"$python" -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install -q -c constraints.txt "${package[@]}"

installed=$(echo "$scratch"/venv/lib/python*/site-packages)
find gputex -type f -not -path '*/__pycache__/*' | while read -r file; do
    [ -f "$installed/$file" ] || { echo "$file is missing from the $kind" >&2; exit 1; }
done

mkdir "$scratch/home" "$scratch/work"
chmod -R a-w "$scratch/venv" "$scratch/home"
obeying=()
if [ "$(id -u)" -eq 0 ]; then  # root ignores permissions unless it gives that right up
    obeying=(setpriv --bounding-set -dac_override --inh-caps -dac_override)
fi
cd "$scratch/work"
"${obeying[@]}" env -i HOME="$scratch/home" PATH=/usr/bin:/bin LANG=C.UTF-8 "$scratch/venv/bin/gputex" demo >demo.txt
[ -s gputex-demo/map.overlay.png ] && [ -z "$(ls -A "$scratch/home")" ]
echo "$kind, read-only:"
grep "^original" demo.txt
