# For diff, show, snapshot, doctor, cleanup and a node's history, on top of the viewer's roles. The
# plugin changes no node with it, but its holder could: a privileged Pod is root on a node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeletcfg-reader
rules:
  # Telling whether clusterDNS is a Service's address. Without it, that is not judged.
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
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
  # Debug Pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  # Exec over a WebSocket needs get, and from Kubernetes 1.35 create as well.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # Why a debug Pod does not start. Without it, some causes go unnamed and a failed pull takes longer.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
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
