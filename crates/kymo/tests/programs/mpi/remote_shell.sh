#!/bin/sh
# remote_shell.sh ADDRESS WORD...: stands in for ssh to one of network.sh's hosts, with its own name and shared memory.
set -eu
address=$1
shift
exec nsenter --net="/run/netns/$address" unshare --uts --ipc --mount \
  sh -c "hostname node${address##*.} && mount -t tmpfs shm /dev/shm && $*"
