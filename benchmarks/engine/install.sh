#!/bin/sh
# Installs conda-forge's CPU build of llama.cpp into .cache/llama, unless it is there already.
set -eu

version=9222
prefix="$(cd "$(dirname "$0")/../.." && pwd)/.cache/llama"

# The package's record is written after its files, so an interrupted install is done again.
for record in "$prefix/conda-meta/llama.cpp-$version"-cpu*.json; do
    if [ -f "$record" ] && [ -x "$prefix/bin/llama-server" ]; then
        echo "llama.cpp $version is in $prefix"
        exit 0
    fi
done

if ! command -v micromamba >/dev/null; then
    echo "micromamba is not on PATH, so llama.cpp cannot be installed. Install micromamba and" >&2
    echo "rerun, or set LLAMA_CPP_BIN to a folder with llama-server and llama-quantize." >&2
    exit 1
fi

rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "llama.cpp=$version=cpu*"
echo "Installed llama.cpp $version in $prefix"
