# A swarm of three managers and two workers on this machine. It needs root, and Docker on PATH.
# Each node is a dockerd of its own that leaves the machine's bridge and firewall alone, so run
# services with --network host. For a swarm across machines, see docs/flavors/swarm.md.
#
#   ebb apply
#   ebb scale swarm/workers 1
#   ebb replace swarm/managers
#   docker --host unix:///run/ebb-docker/ID/docker.sock node ls    # ID is a manager's, from ebb status -o json
version: 1
stack: swarm
include: [daemon.json]
groups:
  managers:
    size: 3
    provider: process
    flavor: {type: swarm, role: manager}
    units: &units
      dockerd:
        command: [dockerd, --config-file=daemon.json, --bridge=none, --iptables=false]
  workers:
    size: 2
    cluster: managers
    provider: process
    flavor: {type: swarm, role: worker}
    units: *units
