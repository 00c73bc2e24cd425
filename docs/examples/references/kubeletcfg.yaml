apiVersion: kubeletcfg/v1
kind: Settings
classLabel: example.com/class
base: base.yaml
