# What every class has, unless its own file says otherwise.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  anonymous:
    enabled: false
containerLogMaxSize: 50Mi
podPidsLimit: 4096
