#!/bin/sh
# full_disk.sh COMMAND...: in a mount namespace, runs two_phases beside `disk`, which fills between its phases.
set -eu
mkdir disk
mount -t tmpfs -o size=4m tmpfs disk
"$@" >out &
until grep -qs waits out; do
  kill -0 $!
  sleep 0.01
done
cat /dev/zero >disk/filler 2>/dev/null || true
touch go
wait $!
cat out
rm disk/filler
cp -R disk/. .
