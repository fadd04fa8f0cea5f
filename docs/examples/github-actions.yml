# Copy to .github/workflows/. The models, targets and gates come from [tool.unseam].
name: Models
on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  pull-requests: write
  security-events: write

jobs:
  unseam:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          submodules: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install ./third_party/unseam

      - name: Check the models
        run: |
          status=0
          unseam check --format markdown -o unseam.md || status=$?
          unseam check --format sarif -o unseam.sarif 2>/dev/null || status=$?
          cat unseam.md >> "$GITHUB_STEP_SUMMARY"
          exit "$status"

      # A pull request from a fork may not write comments; it still gets the summary.
      - name: Comment on the pull request
        if: >-
          !cancelled() && hashFiles('unseam.md') != ''
          && github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file unseam.md --edit-last --create-if-none

      - name: Upload to code scanning
        if: "!cancelled() && hashFiles('unseam.sarif') != ''"
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: unseam.sarif
          category: unseam
