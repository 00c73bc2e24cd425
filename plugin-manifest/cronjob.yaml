# Runs diff every hour, with the viewer's roles and the references in a ConfigMap. It never repairs.
# It may not create Pods, so it compares only the running values. cronjob-read-files.yaml adds the files.
# docs/guides/watch-for-drift.md has the steps. Set the image and PUSHGATEWAY below.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubeletcfg-check
  namespace: kubeletcfg
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubeletcfg-check-viewer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubeletcfg-viewer}
subjects:
  - {kind: ServiceAccount, name: kubeletcfg-check, namespace: kubeletcfg}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubeletcfg-check-viewer
  namespace: kubeletcfg
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubeletcfg-viewer}
subjects:
  - {kind: ServiceAccount, name: kubeletcfg-check, namespace: kubeletcfg}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: kubeletcfg-check
  namespace: kubeletcfg
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 3000
      template:
        spec:
          serviceAccountName: kubeletcfg-check
          restartPolicy: Never
          nodeSelector: {kubernetes.io/os: linux}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: check
              image: registry.example.com/kubeletcfg:0.1.0
              env:
                # Such as http://pushgateway.monitoring:9091. Without one, the Job fails unless all is in sync.
                - {name: PUSHGATEWAY, value: ""}
              envFrom:
                - configMapRef: {name: kubeletcfg-check, optional: true}
              command:
                - sh
                - -c
                - |
                  set -- --active-only
                  [ "$READ_FILES" != yes ] || set --
                  kubectl-kubeletcfg diff -f /references -o prometheus "$@" >/tmp/metrics &
                  # So that the debug Pods go when this one is stopped.
                  trap 'kill $!; wait $!; exit 2' TERM
                  wait $!
                  status=$?
                  cat /tmp/metrics
                  # A check that could not start pushes nothing, and so the last result goes stale.
                  [ -s /tmp/metrics ] && [ -n "$PUSHGATEWAY" ] || exit "$status"
                  exec curl -fsS --max-time 60 -X PUT --data-binary @/tmp/metrics "$PUSHGATEWAY/metrics/job/kubeletcfg"
              resources:
                requests: {cpu: 50m, memory: 64Mi}
                limits: {memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: references, mountPath: /references, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: references, configMap: {name: kubeletcfg-references}}
            - {name: tmp, emptyDir: {}}
