# etcd on machines that you already have. They need sshd and nothing else: ebb copies itself over as
# the etcd server. Put in your own addresses, and a user who may use sudo without a password.
#
#   ebb apply
#   ebb remove fleet/machines/machines-2     # its member moves to the spare machine first
#   ebb destroy fleet --destroy-data         # leaves the machines as they were
version: 1
stack: fleet
vars: {user: admin, provider: systemd}
groups:
  machines:
    size: 4
    provider:
      type: inventory
      machines:
        - {address: 10.77.0.11, zone: a}
        - {address: 10.77.0.12, zone: b}
        - {address: 10.77.0.13, zone: c}
        - {address: 10.77.0.14, zone: a}
    ssh: {user: "${var.user}", sudo: true}
  kv:
    size: 3
    hosts: machines
    provider: ${var.provider}    # process, where the machines have no systemd
    flavor: etcd
