# Three NATS servers with JetStream, from a flavor that is a folder. It needs nats-server and python3.
version: 1
stack: demo
groups:
  bus:
    size: 3
    provider: process
    flavor: {from: ../../flavors/nats, tls: auto, auth: auto}
