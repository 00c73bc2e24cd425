# Runs diff and audit every hour, with the viewer's roles and the references in a ConfigMap. It never repairs.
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
              image: registry.example.com/kubeletcfg:0.2.0
              env:
                # Such as http://pushgateway.monitoring:9091. Without one, the Job fails if a check does.
                - {name: PUSHGATEWAY, value: ""}
                # "no" turns a check off. Without diff, the ConfigMap of references is not needed.
                - {name: DIFF, value: "yes"}
                - {name: AUDIT, value: "yes"}
                # How long audit measures, such as 10m. With 0, it measures once.
                - {name: SAMPLE, value: "0"}
              envFrom:
                - configMapRef: {name: kubeletcfg-check, optional: true}
              command:
                - sh
                - -c
                - |
                  # audit takes `accept` and the class label from the kubeletcfg.yaml there.
                  cd /references || exit 2
                  # So that the debug Pods go when this one is stopped.
                  trap 'kill $!; wait $!; exit 2' TERM
                  worst=0
                  # check JOB ARGUMENTS: JOB names the metrics in the Pushgateway.
                  check() {
                    job=$1
                    shift
                    kubectl-kubeletcfg "$@" -o prometheus >/tmp/metrics &
                    wait $!
                    status=$?
                    cat /tmp/metrics
                    # A check that could not start pushes nothing, and so the last result goes stale.
                    if [ -s /tmp/metrics ] && [ -n "$PUSHGATEWAY" ]; then
                      curl -fsS --max-time 60 -X PUT --data-binary @/tmp/metrics "$PUSHGATEWAY/metrics/job/$job"
                      status=$?
                    fi
                    [ "$status" -le "$worst" ] || worst=$status
                  }
                  set -- --active-only
                  [ "$READ_FILES" != yes ] || set --
                  [ "$DIFF" = no ] || check kubeletcfg diff -f /references "$@"
                  [ "$AUDIT" = no ] || check kubeletcfg-audit audit --sample "${SAMPLE:-0}"
                  exit "$worst"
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
            - {name: references, configMap: {name: kubeletcfg-references, optional: true}}
            - {name: tmp, emptyDir: {}}
