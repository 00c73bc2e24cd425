# Debug Pods are privileged, so Pod Security must allow that here. Whoever may create Pods in this
# namespace is root on every node.
apiVersion: v1
kind: Namespace
metadata:
  name: kubeletcfg
  labels:
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
