# Comments on each pull request with what merging it would do to your AKS clusters.
# Copy it to .github/workflows/ in the repository that holds the manifests; docs/pull-requests.md has the setup.
name: AKS plan

on:
  pull_request:
    paths: ["clusters/**"]

permissions:
  contents: read
  id-token: write
  pull-requests: write

concurrency:
  group: aks-plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  MANIFESTS: clusters
  NAMESPACE: default

jobs:
  plan:
    # A fork's pull request gets no Azure token and cannot comment.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          # The merge commit, and the target branch as its first parent.
          fetch-depth: 2
          persist-credentials: false

      - name: Install aks-operator
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ vars.AKS_OPERATOR_REPOSITORY }}
          VERSION: ${{ vars.AKS_OPERATOR_VERSION }}
        working-directory: ${{ runner.temp }}
        run: |
          gh release download "$VERSION" --pattern aks-operator-linux-amd64.tar.gz --pattern SHA256SUMS
          sha256sum --check --ignore-missing SHA256SUMS
          mkdir bin && tar -xzf aks-operator-linux-amd64.tar.gz -C bin aks-operator
          echo "$PWD/bin" >>"$GITHUB_PATH"

      - uses: azure/login@v2
        with:
          tenant-id: ${{ vars.AZURE_TENANT_ID }}
          client-id: ${{ vars.AZURE_CLIENT_ID }}
          subscription-id: ${{ vars.AZURE_SUBSCRIPTION_ID }}

      - name: Plan
        id: plan
        run: |
          base=$RUNNER_TEMP/base comment=$RUNNER_TEMP/plan.md code=0
          git worktree add --quiet --detach "$base" HEAD^1
          # The folder may be new in this pull request, or removed by it.
          mkdir -p "$MANIFESTS" "$base/$MANIFESTS"
          aks-operator plan -f "$MANIFESTS" --base "$base/$MANIFESTS" -n "$NAMESPACE" -o markdown >"$comment" || code=$?
          # An earlier plan must not stay up as if it still held.
          [ -s "$comment" ] || echo "## AKS plan: failed, see the job's log" >"$comment"
          cat "$comment" >>"$GITHUB_STEP_SUMMARY"
          echo "code=$code" >>"$GITHUB_OUTPUT"

      - name: Comment
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/plan.md"

      - name: Fail unless the plan can be applied
        # NoChange, InPlace, Disruptive, Replace and Delete pass. Invalid and NeedsApproval do not.
        if: ${{ !contains(fromJSON('["0", "2", "3", "5", "6"]'), steps.plan.outputs.code) }}
        run: exit 1
