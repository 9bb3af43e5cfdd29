#!/bin/sh
# own_host.sh COMMAND...: in a hostname namespace, runs one of MPICH's ranks on a host that is named after it.
set -eu
hostname "host$PMI_RANK"
exec "$@"
