# Three etcd members on this machine. The server is built into ebb, so nothing else is needed.
#
#   ebb apply
#   ebb scale etcd/kv 5
#   ebb replace etcd/kv    # a fresh member for each old one, without a failed write
version: 1
stack: etcd
groups:
  kv:
    size: 3
    provider: process
    flavor: etcd
    units:
      etcd:
        env:
          ETCD_AUTO_COMPACTION_RETENTION: 1h
