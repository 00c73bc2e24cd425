# For diff, show, snapshot, status, history, doctor and cleanup. The plugin changes no node with these
# roles, but their holder could: a privileged Pod and nodes/proxy each amount to root on a node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeletcfg-reader
rules:
  # Choosing nodes.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  # /configz. Not needed with --files-only.
  - apiGroups: [""]
    resources: [nodes/proxy]
    verbs: [get]
  # Finding our namespace, and telling which cluster this is.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kubeletcfg, kube-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubeletcfg-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubeletcfg-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: kubeletcfg-readers}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: kubeletcfg-operators}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubeletcfg-reader
  namespace: kubeletcfg
rules:
  # Debug Pods. Not needed with --active-only.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  # Exec over a WebSocket needs get, and from Kubernetes 1.35 create as well.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # The records of operations and quarantine.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubeletcfg-reader
  namespace: kubeletcfg
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubeletcfg-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: kubeletcfg-readers}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: kubeletcfg-operators}
