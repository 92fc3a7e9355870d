# Copy this to .github/workflows/. It runs evals/experiment.toml on main, eight times over, and keeps that as the base.
# A pull request passes only once its agent is shown to be within the limits, on the base's tasks.
name: Agent
on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: agent-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
    steps:
      # GitHub counts a job that is skipped as one that passed, so this one fails instead.
      - name: Refuse a fork, which is given no secrets
        if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository
        run: |
          echo "::error::The agent was not checked. Review the change, and push it to a branch of this repository."
          exit 1

      - uses: actions/checkout@v5
        with:
          path: new
      - uses: actions/checkout@v5
        with:
          path: base
          ref: ${{ github.event.pull_request.base.sha || github.sha }}
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      # Every pull request can read main's cache. Name the folders that your agent is made of.
      - uses: actions/cache/restore@v5
        id: stored
        with:
          path: runs/base
          key: planfirst-${{ hashFiles('base/evals/**', 'base/src/**') }}
      - name: Run the base
        if: steps.stored.outputs.cache-hit != 'true'
        working-directory: base
        run: |
          pip install -r evals/requirements.txt
          planfirst compare evals/experiment.toml --repeats 8 --budget 40 --out ../runs/base
      - uses: actions/cache/save@v5
        if: steps.stored.outputs.cache-hit != 'true'
        with:
          path: runs/base
          key: ${{ steps.stored.outputs.cache-primary-key }}

      # Any exit code but 0 fails the job: 3 is a broken limit, and 4 means that the data could not tell.
      - name: Gate the pull request, and pay only for the calls that changed
        if: github.event_name == 'pull_request'
        working-directory: new
        run: |
          pip install -r evals/requirements.txt
          planfirst compare evals/experiment.toml --gate ../runs/base --reuse ../runs/base --out ../runs/new \
            --max-drop 5 --max-cost-rise 20 --budget 40

      - name: Show the outcome
        if: always() && hashFiles('runs/new/diff.md') != ''
        run: cat runs/new/diff.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: always() && hashFiles('runs/new/diff.html') != ''
        with:
          name: diff
          path: runs/new/diff.html
