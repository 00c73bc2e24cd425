# A GitHub Actions workflow that carries out the plan of plan.yml when its pull request is merged.
name: Kubelet apply
on:
  pull_request:
    types: [closed]
    branches: [main]
    paths: [references/**]
permissions:
  actions: read
  contents: read
concurrency: kubelet-apply
jobs:
  apply:
    if: github.event.pull_request.merged
    environment: kubelet-apply
    runs-on: self-hosted
    steps:
      # For kubeletcfg.yaml alone: the image, the soak and the timeouts.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.head.sha }}
      - name: Carry out the plan that was reviewed
        env:
          # A user in the group kubeletcfg-operators.
          KUBECONFIG_CONTENT: ${{ secrets.KUBELETCFG_KUBECONFIG }}
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          CAUSE: ${{ github.event.pull_request.title }} (${{ github.event.pull_request.html_url }})
        run: |
          cd references
          export KUBECONFIG="$RUNNER_TEMP/kubeconfig"
          (umask 077 && printenv KUBECONFIG_CONTENT >"$KUBECONFIG")
          run=$(gh run list --workflow plan.yml --commit "$COMMIT" --status success --json databaseId --jq '.[0].databaseId')
          gh run download "${run:?this commit has no plan}" --name plan --dir "$RUNNER_TEMP"
          kubectl kubeletcfg apply --plan "$RUNNER_TEMP/plan.json" --yes --max-unavailable 10% --change-cause "$CAUSE"
