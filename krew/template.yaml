apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: kubeletcfg
spec:
  version: @VERSION@
  shortDescription: Diff, apply and roll back kubelet configuration
  description: |
    Compares each node's kubelet configuration with a reference that you keep
    in Git, and says where every difference comes from. Before a change it
    forecasts which Pods the restart would cost. A change that breaks the
    kubelet is undone by the node itself.
  caveats: |
    Reading or changing a node's files takes a privileged Pod. To check your
    access and get the manifest that grants it:
      kubectl kubeletcfg doctor
  platforms:
    - selector:
        matchLabels:
          os: @OS@
          arch: @ARCH@
      uri: "@URI@"
      sha256: "@SHA256@"
      bin: "@PROGRAM@"
