# Three EC2 machines made by a tofu module, with an etcd member on each. The controller must run
# inside the VPC, on linux/amd64, with AWS credentials in its environment.
#
#   ssh-keygen -t ed25519 -N '' -f id_ed25519
#   ebb apply --var region=eu-west-1 --var vpc=vpc-0123 --var image=ami-0123   # a Debian image
#
# A change of the image or the module replaces the machines one by one: a new machine, a new member
# on it, the old member's leave, and only then the old machine's destroy.
version: 1
stack: cloud
vars:
  region:
  vpc:
  image:
  user: admin
  readyFor: 30s
  settleFor: 5s
groups:
  vms:
    size: 3
    provider:
      type: tofu
      module: vm
      sharedModule: network
      properties: {region: "${var.region}", vpc: "${var.vpc}", image: "${var.image}"}
    ssh: {user: "${var.user}", key: id_ed25519, sudo: true}
    update: {readyFor: "${var.readyFor}"}
  kv:
    size: 3
    hosts: vms
    provider: systemd
    flavor: etcd
    ports: {client: 2379, peer: 2380}
    update: {readyFor: "${var.readyFor}"}
    removal: {settleFor: "${var.settleFor}"}
