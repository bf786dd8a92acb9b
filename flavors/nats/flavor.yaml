name: nats
summary: NATS with JetStream, 2.15 or later

hook: hook
steps: [observe, join, canLeave, handoff, drain, undrain, leave, hasLeft, removeStray, reload, rotate, prepareStart, version]
onHost: [prepareStart, version]
guard: guard

settings:
  program: {default: nats-server, help: the server's executable}
  sync: {default: always, help: "how often data is flushed to disk: always, or a time such as 2m"}
  config: {default: "", help: more lines for the server's configuration}

ports: [client, route]
volumes: [data]
secrets: {system: generate, route: generate}
units:
  nats:
    command: ["{{.Settings.program}}", -c, "{{.Files}}/nats.conf"]
    files:
      nats.conf: {from: nats.conf}

cluster:
  founding: together # one server alone elects no leader
  joinWhen: up
  quorum: true
  oneAtATime: true
  minSize: 3

client:
  port: client
  scheme: nats://
  user: admin
  tls: {scheme: tls://, handshake: true, clientCertificates: true}
  env:
    NATS_URL: "{{.Endpoints}}"
    NATS_USER: "{{.User}}"
    NATS_PASSWORD: "{{.Password}}"
    NATS_CA: "{{.CA}}"
    NATS_CERT: "{{.Cert}}"
    NATS_KEY: "{{.Key}}"

upgrades: {"2.15": ["2.16"]}

test:
  size: 3
  write: [./check, write]
  verify: [./check, verify]
