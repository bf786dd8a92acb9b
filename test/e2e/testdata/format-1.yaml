# The spec that format-1.gz was made from. Neither may change.
version: 1
stack: shop
groups:
  vms: {size: 2, provider: {type: none, properties: {image: one}}, ports: [ssh], protect: true}
  db:
    names: [a, b, c]
    provider: none
    hosts: vms
    volumes: [data]
    publish: {database: shop}
    removal: {keepData: forever}
  web: {size: 2, provider: none, needs: [db], deadline: 1s, hooks: {drain: ["false"]}, cleanups: {dns: ["true"]}}
