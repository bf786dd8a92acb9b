# Four CockroachDB nodes as Pods, without TLS, in the current kubeconfig context.
#
#   ebb apply -f cockroach.yaml
#   ebb scale cockroach/db 3   # decommission, confirm, delete the Pod, and keep the claim for 7 days
version: 1
stack: cockroach
vars:
  image: cockroachdb/cockroach:v25.3.0
groups:
  db:
    size: 4
    provider:
      type: kubernetes
      podTemplate:
        spec:
          containers:
            - name: cockroach
              resources:
                requests: {cpu: 1, memory: 4Gi}
                limits: {memory: 4Gi}
    flavor: cockroach
    ports: {sql: 26257, http: 8080}
    volumes: {data: {size: 20Gi}}
    units:
      cockroach:
        image: ${var.image}
        command: [/cockroach/cockroach, start, --cache=1GiB, --max-sql-memory=1GiB]
