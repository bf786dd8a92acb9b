# Three OpenSearch nodes. It needs opensearch on the PATH, without the security plugin, and a user other than root.
version: 1
stack: demo
groups:
  search:
    size: 3
    provider: process
    flavor: {type: opensearch, heap: 512m}
