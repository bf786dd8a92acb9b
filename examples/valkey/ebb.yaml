# A Valkey cluster of three shards on this machine, each with a replica.
#
#   ebb apply                  # for Redis: ebb apply --var server=redis-server
#   ebb scale valkey/cache 10  # five shards
#   ebb scale valkey/cache 6
#   ebb restart valkey/cache   # each primary fails over first
version: 1
stack: valkey
vars:
  server: valkey-server
groups:
  cache:
    size: 6
    provider: process
    flavor: {type: valkey, replicas: 1}
    units:
      valkey:
        command: ["${var.server}", --maxmemory, 256mb]
