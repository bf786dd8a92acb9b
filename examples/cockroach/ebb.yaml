# Four CockroachDB nodes on this machine, without TLS. It needs cockroach on PATH.
#
#   ebb apply
#   ebb scale cockroach/db 3   # decommission, confirm, stop, and wait for full replication
version: 1
stack: cockroach
vars:
  confirmAfter: 60s
  settleFor: 60s
groups:
  db:
    size: 4
    provider: process
    flavor: {type: cockroach, confirmAfter: "${var.confirmAfter}"}
    units:
      cockroach:
        command: [cockroach, start, --cache=128MiB, --max-sql-memory=256MiB]
    removal: {settleFor: "${var.settleFor}"}
