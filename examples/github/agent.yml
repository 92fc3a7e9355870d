# Copy this to .github/workflows/. It runs evals/experiment.toml on the pull request and on its base, and fails if
# the agent is shown to have got worse. Keep that file's seed and limit fixed, so that both runs draw the same tasks.
name: Agent
on: pull_request

permissions:
  contents: read

concurrency:
  group: agent-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    # A fork's pull request is given no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      BASE: ${{ github.event.pull_request.base.sha }}
    steps:
      - uses: actions/checkout@v5
        with:
          path: new
      - uses: actions/checkout@v5
        with:
          path: base
          ref: ${{ env.BASE }}
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install planfirst, and what your tools import
        run: pip install -r new/evals/requirements.txt

      # The base is paid for once, however often the pull request is pushed to.
      - uses: actions/cache/restore@v4
        id: stored
        with:
          path: runs/base
          key: planfirst-${{ env.BASE }}
      - name: Run the base
        working-directory: base
        run: planfirst compare evals/experiment.toml --budget 5 --out ../runs/base
      - uses: actions/cache/save@v4
        if: steps.stored.outputs.cache-hit != 'true'
        with:
          path: runs/base
          key: planfirst-${{ env.BASE }}

      - name: Run the pull request, and pay only for the calls that changed
        working-directory: new
        run: planfirst compare evals/experiment.toml --budget 5 --out ../runs/new --reuse ../runs/base

      - name: Compare
        run: |
          gate() { planfirst diff runs/base runs/new --max-drop 5 --max-cost-rise 20 --format "$@"; }
          code=0
          gate markdown --page diff.html >> "$GITHUB_STEP_SUMMARY" || code=$?
          # Let it through if nothing but more tasks could tell. To block that too, remove these five lines.
          obstacles=$(gate json | jq '[.checks[].obstacle | values] | length')
          if [ "$code" = 4 ] && [ "$obstacles" = 0 ]; then
            echo "::warning::There are too few tasks to tell whether the limits hold."
            code=0
          fi
          exit "$code"

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: diff
          path: diff.html
