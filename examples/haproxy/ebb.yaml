# A web service behind HAProxy, on this machine. It needs haproxy, curl and python3.
#
#   ebb apply
#   while curl -f http://127.0.0.1:8080/; do sleep 0.1; done    # in another terminal
#   ebb apply --var release=2    # each server is replaced, and no request fails
#   ebb scale shop/web 5
version: 1
stack: shop
vars: {release: "1"}
include: [web, reload]
groups:
  web:
    size: 3
    provider: process
    ports: [http]
    publish: {check: /ready}
    units:
      web:
        command: [./web]
        env: {RELEASE: "${var.release}"}
    health: {http: "http://{{.Address}}:{{.Ports.http}}/ready"}
    update: {readyFor: 1s}

  # The link lists only the servers that serve. One that is going is dropped from it, and the
  # reload has finished, before that server is stopped.
  proxy:
    size: 1
    provider: process
    needs: [web]
    ports: {http: 8080}
    units:
      haproxy:
        command: [haproxy, -W, -db, -f, "{{.Files}}/haproxy.cfg"]
        reload: [./reload, "{{range .Links.web.Instances}}{{.Name}},{{end}}"]
        files:
          haproxy.cfg: |
            global
              maxconn 400
            defaults
              mode http
              timeout connect 5s
              timeout client 30s
              timeout server 30s
              option redispatch 1
            frontend shop
              bind {{.Address}}:{{.Ports.http}}
              http-request return content-type text/plain string "servers:{{range .Links.web.Instances}}{{.Name}},{{end}}" if { path /servers }
              default_backend web
            backend web
              option httpchk GET {{.Links.web.Publish.check}}
            {{- range .Links.web.Instances}}
              server {{.Name}} {{.Address}}:{{.Ports.http}} check
            {{- end}}
    health: {http: "http://{{.Address}}:{{.Ports.http}}/servers"}
    update: {minAlive: 0}    # one proxy on a fixed port is down while it is itself updated
