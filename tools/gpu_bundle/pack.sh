#!/usr/bin/env bash
# usage: pack.sh BUILD_DIR ARCHIVE
# Packs opsel, its GPU tests and the comparison with PyTorch, for a machine that has none of the
# build's libraries.
set -euo pipefail
build=$1 archive=$2
root=$(readlink -f "$(dirname "$0")/../..")
readonly most_bytes=$((50 << 20))

staging=$(mktemp -d)
trap 'rm -r "$staging"' EXIT
bundle=$staging/opsel-gpu

cmake --install "$build" --prefix "$bundle" --component opsel_runtime --strip >/dev/null
install -D --strip -t "$bundle/tests" "$build"/bin/opsel_{conformance,cuda}_test
ldd "$build"/bin/opsel_{conformance,cuda}_test | grep -oP '=> \K.*/\.deps/.*(?= \(0x)' | sort -u |
  xargs -d '\n' install -D --strip -t "$bundle/tests/lib"
(cd "$root" && find tools/bench tools/gpu_bundle -name '*.py' -exec cp --parents -t "$bundle" {} +)
cp "$root/tools/gpu_bundle/run.sh" "$bundle"

mkdir -p "$(dirname "$archive")"
XZ_OPT='-2 -T0' tar --create --xz --file "$archive" --directory "$staging" opsel-gpu
bytes=$(stat --format=%s "$archive")
echo "$archive: $((bytes >> 20)) MiB"
if ((bytes >= most_bytes)); then
  echo "That is over the limit of $((most_bytes >> 20)) MiB." >&2
  exit 1
fi
