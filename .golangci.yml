version: "2"
run:
  build-tags: [fleet]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, durationcheck, errorlint, gocritic, intrange, misspell, nilerr, nolintlint, sloglint, unconvert, usestdlibvars, wastedassign]
  settings:
    sloglint:
      static-msg: true
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
