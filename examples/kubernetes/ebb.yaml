# Three etcd members as Pods, each with a claim and a DNS name, in the current kubeconfig context.
# rbac.yaml lists the rights that ebb needs.
#
#   ebb apply
#   ebb scale kv 5 && ebb scale kv 3
version: 1
stack: etcd
vars:
  image: gcr.io/etcd-development/etcd:v3.6.5
  program: /usr/local/bin/etcd
  settleFor: 5s
groups:
  kv:
    size: 3
    provider:
      type: kubernetes
      podTemplate:
        spec:
          containers:
            - name: etcd
              resources: {requests: {cpu: 100m, memory: 128Mi}}
    flavor: etcd
    ports: {client: 2379, peer: 2380}
    volumes: {data: {size: 2Gi}}
    units:
      etcd: {image: "${var.image}", command: ["${var.program}"]}
    removal: {settleFor: "${var.settleFor}"}
