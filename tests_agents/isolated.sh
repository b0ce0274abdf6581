#!/bin/sh
# Runs a command in a network namespace that has only loopback, with an empty environment.
set -eu
exec unshare --net --map-root-user sh -c 'ip link set lo up && exec "$@"' sh \
  env -i PATH="$PATH" PYTHONPATH="${PYTHONPATH:-}" LANG=C.UTF-8 "$@"
