# All that the kubernetes provider needs, for the namespace default.
apiVersion: v1
kind: ServiceAccount
metadata: {name: ebb, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ebb, namespace: default}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services, persistentvolumeclaims]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/exec, pods/portforward, pods/log]
    verbs: [get, create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ebb, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ebb}
subjects: [{kind: ServiceAccount, name: ebb, namespace: default}]
---
# Without these two, ebb warns that it cannot check reclaim policies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebb-storage}
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ebb-storage}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ebb-storage}
subjects: [{kind: ServiceAccount, name: ebb, namespace: default}]
