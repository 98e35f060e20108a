#!/usr/bin/env bash
# The GPU bundle's bin/ptxkit: the command, with the libraries that the bundle carries.
bundle=$(cd "$(dirname "$0")/.." && pwd)
LD_LIBRARY_PATH=$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$bundle/libexec/ptxkit" "$@"
