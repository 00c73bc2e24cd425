# A GitHub Actions workflow for the repository that holds your references. It fails on drift, and
# repairs nothing. The runner must reach the cluster, and have kubectl and the plugin installed.
name: Kubelet drift
on:
  schedule:
    - cron: "17 4 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  diff:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - name: Compare the nodes with their references
        env:
          # A user in the group kubeletcfg-readers.
          KUBECONFIG_CONTENT: ${{ secrets.KUBELETCFG_KUBECONFIG }}
        run: |
          export KUBECONFIG="$RUNNER_TEMP/kubeconfig"
          (umask 077 && printenv KUBECONFIG_CONTENT >"$KUBECONFIG")
          kubectl kubeletcfg diff -f references --max-unknown 2% -o markdown >>"$GITHUB_STEP_SUMMARY"
