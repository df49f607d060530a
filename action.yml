name: mambacheck
description: Checks a Mamba kernel, or recorded results, and writes the reports

inputs:
  command:
    description: check, verify, fuzz, replay, mutants, bench or report
    default: check
  targets:
    description: The implementation, or the files; one to a line. For report, a folder stands for its .json files
  flags:
    description: Further flags, separated by white space; quotes and wildcards are not interpreted
  shard:
    description: i/n, for check or verify
  known-failures:
    description: The file of known failures
  baseline:
    description: A stored JSON report to compare with
  reports:
    description: The name of the reports, to which .json, .xml, .md and .html are added
    default: mambacheck-reports/report
  executable:
    description: An installed mambacheck. Without one, the action builds its own, in some minutes

outputs:
  status:
    description: The exit status of mambacheck
    value: ${{ steps.run.outputs.status }}

runs:
  using: composite
  steps:
    - id: run
      shell: bash
      env:
        MC_COMMAND: ${{ inputs.command }}
        MC_TARGETS: ${{ inputs.targets }}
        MC_FLAGS: ${{ inputs.flags }}
        MC_SHARD: ${{ inputs.shard }}
        MC_KNOWN_FAILURES: ${{ inputs.known-failures }}
        MC_BASELINE: ${{ inputs.baseline }}
        MC_REPORTS: ${{ inputs.reports }}
        MC_EXECUTABLE: ${{ inputs.executable }}
      run: bash "$GITHUB_ACTION_PATH/.github/action.sh"
