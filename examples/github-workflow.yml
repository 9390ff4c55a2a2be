# Copy this to .github/workflows/evals.yml. docs/ci.md explains each part.
#
# It runs a suite such as examples/support-bot, and expects in your repository:
#   requirements.txt   your application's packages, and Proctor from its git repository
#   recording/         what `proctor accept` wrote
# and in its settings the variable BASE_URL and the secret OPENAI_API_KEY.
name: evals

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

# A newer push cancels the run that it replaces, which would otherwise go on spending tokens.
concurrency:
  group: evals-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # Today's application against its recording. It needs no key.
  replay:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -r requirements.txt

      # The score is held against the target branch's recording, so recording again hides no fall.
      - name: Replay
        env:
          TARGET: origin/${{ github.base_ref }}
        run: |
          set -o pipefail
          before=$(mktemp -d)
          git rev-parse --verify --quiet "$TARGET" >/dev/null
          if git cat-file -e "$TARGET:recording" 2>/dev/null; then
            git archive "$TARGET" recording | tar -x -C "$before"
          else
            cp -r recording "$before"
          fi
          pytest --replay recording --baseline="$before/recording" --max-drop 0 \
            --junitxml=results/junit.xml

      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: replay
          path: results

  # The real models, which cost money, and so run only when someone starts this.
  evals:
    if: github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install -r requirements.txt

      - name: Record
        env:
          OPENAI_BASE_URL: ${{ vars.BASE_URL }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          pytest --run-id ci --junitxml=results/junit.xml
          proctor accept ci

      - name: Report
        if: ${{ !cancelled() }}
        run: proctor report ci --html results/report.html

      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: evals
          path: |
            results
            recording
