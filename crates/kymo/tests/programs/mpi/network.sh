#!/bin/sh
# network.sh HOSTS: in network and mount namespaces, makes a switch, and hosts from 10.0.0.1 on that reach nothing else.
set -eu
mount -t tmpfs run /run
ip link set lo up
ip link add switch type bridge
ip address add 10.0.0.254/24 dev switch
ip link set switch up
for host in $(seq "$1"); do
  address=10.0.0.$host
  ip netns add "$address"
  ip link add "port$host" type veth peer name wire netns "$address"
  ip link set "port$host" master switch up
  ip -n "$address" address add "$address/24" dev wire
  ip -n "$address" link set wire up
  ip -n "$address" link set lo up
done
