apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration:
  imagePullPolicy: Never
  kubeletExtraArgs: [{name: housekeeping-interval, value: 1m}] # spares the emulated processor
skipPhases: [preflight, addon]
timeouts: {controlPlaneComponentHealthCheck: 20m, kubeletHealthCheck: 10m, kubernetesAPICall: 5m}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: vVERSION
encryptionAlgorithm: ECDSA-P256 # an emulated processor takes minutes over RSA keys
etcd: {local: {imageTag: vVERSION}}
apiServer: {certSANs: [127.0.0.1]}
controllerManager: {extraArgs: [{name: leader-elect, value: "false"}]}
scheduler: {extraArgs: [{name: leader-elect, value: "false"}]}
