version: "2"

run:
  build-tags: [synctests, system, long]
  concurrency: 2
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - crypto/rand.Read # never fails
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    errorlint:
      errorf: false # %v hides a cause's kind on purpose
    govet:
      enable: [nilness, sortslice, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # Durability comes from Sync, which is checked. Close only releases.
      - linters: [errcheck]
        text: "Error return value of `.*\\.Close` is not checked"

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
