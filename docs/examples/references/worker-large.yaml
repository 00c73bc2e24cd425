apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
maxPods: 150
kubeReserved:
  cpu: 100m
  memory: 512Mi
