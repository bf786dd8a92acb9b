# Three etcd members in containers on this machine's Docker daemon. Nothing is pulled: ebb makes an
# image of its own binary, which holds the server.
#
#   ebb apply
#   ebb scale kv 5 && ebb scale kv 3
#   ebb restart kv        # one at a time, each with its volume
#
# For etcd's own image, add: units: {etcd: {image: "gcr.io/etcd-development/etcd:v3.6.5"}}
version: 1
stack: docker
vars:
  readyFor: 30s
  settleFor: 5s
groups:
  kv:
    size: 3
    provider: docker
    flavor: etcd
    update: {readyFor: "${var.readyFor}"}
    removal: {settleFor: "${var.settleFor}"}
