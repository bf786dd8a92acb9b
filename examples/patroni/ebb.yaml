# PostgreSQL with failover, and one address for its clients. It needs patroni, PostgreSQL's programs and
# haproxy on the PATH, and a user other than root.
version: 1
stack: demo
groups:
  kv:
    size: 3
    provider: process
    flavor: {type: etcd, history: 1h, tls: auto, auth: auto}
  db:
    size: 3
    provider: process
    flavor:
      type: postgres
      store: kv
      tls: auto
      parameters: {max_connections: "50"}
    snapshots: {to: snapshots, every: 24h, keep: 7}
  # Patroni answers /primary with 200 on one member. HAProxy asks by itself, so it follows a failover with no controller.
  proxy:
    size: 1
    provider: process
    needs: [db]
    ports: {sql: 5000}
    units:
      haproxy:
        command: [haproxy, -W, -db, -f, "{{.Files}}/haproxy.cfg"]
        reload: [sh, -c, 'kill -s USR2 "$EBB_PID"']
        files:
          ca.pem: "{{.Links.db.CA}}"
          haproxy.cfg: |
            global
              maxconn 200
            defaults
              mode tcp
              timeout connect 5s
              timeout client 1h
              timeout server 1h
            listen primary
              bind {{.Address}}:{{.Ports.sql}}
              option httpchk OPTIONS /primary
              default-server inter 500ms fall 2 rise 1 on-marked-down shutdown-sessions check check-ssl ca-file {{.Files}}/ca.pem
            {{- range .Links.db.Instances}}
              server {{.Name}} {{.Address}}:{{.Ports.sql}} port {{.Ports.api}}
            {{- end}}
    health: {tcp: "{{.Address}}:{{.Ports.sql}}"}
