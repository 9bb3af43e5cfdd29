#!/bin/sh
# full_disk.sh KYMO PROGRAM...: in a mount namespace, records two_phases on a disk that fills between its phases.
set -eu
kymo=$1
shift
mkdir disk
mount -t tmpfs -o size=4m tmpfs disk
"$kymo" run -o disk/exp --rate 2000 -- "$@" >out &
until grep -qs waits out; do
  kill -0 $!
  sleep 0.01
done
cat /dev/zero >disk/filler 2>/dev/null || true
touch go
wait $!
cat out
cp -R disk/exp exp
