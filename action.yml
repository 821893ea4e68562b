name: trialrun
description: Run the suite, write the job summary, and keep one pull-request comment up to date.

inputs:
  args:
    description: Arguments for pytest, quoted as in a shell. Nothing in them is expanded. On Windows, \ is kept.
    default: ""
  merge:
    description: A glob of shards' run records. They are merged and reported, and pytest is not run.
    default: ""
  comment:
    description: Whether to comment on the pull request.
    default: "true"
  comment-id:
    description: Keeps apart the comments of several jobs. Give each job of a matrix its own.
    default: default
  token:
    description: A token that may write pull-request comments. The tests never see it.
    default: ${{ github.token }}
  python:
    description: The Python that has your project and trialrun installed.
    default: python
  working-directory:
    description: Where to run.
    default: "."

outputs:
  folder:
    description: The folder that holds report.html, comment.md and run.json.
    value: ${{ steps.run.outputs.folder }}
  exit-status:
    description: pytest's exit status. 75 means that every problem was an outage.
    value: ${{ steps.run.outputs.exit-status }}

runs:
  using: composite
  steps:
    - id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        TRIALRUN_PYTHON: ${{ inputs.python }}
        TRIALRUN_ARGS: ${{ inputs.args }}
        TRIALRUN_MERGE: ${{ inputs.merge }}
      run: '"$TRIALRUN_PYTHON" "$GITHUB_ACTION_PATH/action/run.py"'
    - if: ${{ !cancelled() && inputs.comment == 'true' && github.event.pull_request.number }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        TRIALRUN_PYTHON: ${{ inputs.python }}
        TRIALRUN_FOLDER: ${{ steps.run.outputs.folder }}
        TRIALRUN_COMMENT_ID: ${{ inputs.comment-id }}
        TRIALRUN_PULL_REQUEST: ${{ github.event.pull_request.number }}
        TRIALRUN_TOKEN: ${{ inputs.token }}
      run: '"$TRIALRUN_PYTHON" "$GITHUB_ACTION_PATH/action/comment.py" || true'
