# A PostgreSQL primary with streaming replicas on this machine, by hooks alone.
# It needs jq and the programs of PostgreSQL 14 or later on PATH, and an ordinary user.
#
#   ebb apply
#   ebb restart postgres/db    # the replicas first; then a switchover, and the old primary
#   ebb scale postgres/db 4
version: 1
stack: postgres
include: [pg]
groups:
  db:
    size: 3
    minSize: 1
    provider: process
    ports: [sql]
    volumes: [data]
    units:
      postgres:
        command: [./pg, run]
        reload: [./pg, reload]
        files:
          # A replica tries each peer until it finds the primary, so a switchover need not tell it.
          postgresql.conf: |
            listen_addresses = '{{.Address}}'
            port = {{.Ports.sql}}
            unix_socket_directories = ''
            cluster_name = '{{.Name}}'
            wal_keep_size = 1GB
            wal_retrieve_retry_interval = 500ms
            {{- if .Peers}}
            primary_conninfo = 'user=postgres target_session_attrs=primary
            {{- ""}} host={{range $i, $p := .Peers}}{{if $i}},{{end}}{{$p.Address}}{{end}}
            {{- ""}} port={{range $i, $p := .Peers}}{{if $i}},{{end}}{{$p.Ports.sql}}{{end}}'
            {{- end}}
    health: {command: [./pg, health]}
    hooks:
      beforeStart: [./pg, prepare]
      leader: [./pg, leader]
      settled: [./pg, settled]
      canLeave: [./pg, can_leave]
      handoff: [./pg, handoff]
    update: {readyFor: 5s}
