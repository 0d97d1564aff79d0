version: "2"

run:
  build-tags: [interop]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocognit
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    gocognit:
      min-complexity: 30
    errcheck:
      # A failed write to a terminal has nowhere to be reported.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # The layers of docs/architecture.md. In a lax list, the longest prefix decides.
      rules:
        everywhere:
          deny:
            - pkg: github.com/apache/beam/sdks/v2/go/pkg/beam/register
              desc: its generics take most of the build's time, and our elements are batches; use beam.RegisterDoFn
            - pkg: github.com/apache/beam/sdks/v2/go/pkg/beam/transforms/wait
              desc: it compiles the generics of register once more; wait on a side input
        product:
          files: ["!$test", "!**/internal/testkit/**"]
          deny:
            - {pkg: github.com/lakedredge/dredge/internal/testkit, desc: it is only for tests}
            - {pkg: github.com/lakedredge/dredge/examples, desc: nothing is built on them}
        pure:
          files: ["**/model/**", "**/internal/{fileindex,javatime,mergetree,partitions,schedule,streamplan,tagging}/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/lakedredge/dredge/model
            - github.com/lakedredge/dredge/internal/field
            - github.com/lakedredge/dredge/internal/fileindex
            - github.com/lakedredge/dredge/internal/javatime
            - github.com/lakedredge/dredge/internal/mergetree
            - github.com/lakedredge/dredge/internal/partitions
            - github.com/lakedredge/dredge/internal/pattern
            - github.com/lakedredge/dredge/internal/tagging
          deny:
            - {pkg: github.com/apache/beam, desc: model holds values and pure decisions}
            - {pkg: github.com/lakedredge/dredge, desc: model does no I/O}
        helpers:
          files: ["**/internal/{field,par,pattern,runstate,scratch,stall,waits}/**", "!$test"]
          list-mode: lax
          allow: [github.com/lakedredge/dredge/internal/waits]
          deny:
            - {pkg: github.com/lakedredge/dredge, desc: every layer may import these}
        io:
          files: ["**/io/**", "**/internal/hint/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/lakedredge/dredge/model
            - github.com/lakedredge/dredge/io
            - github.com/lakedredge/dredge/internal/field
            - github.com/lakedredge/dredge/internal/fileindex
            - github.com/lakedredge/dredge/internal/hint
            - github.com/lakedredge/dredge/internal/mergetree
            - github.com/lakedredge/dredge/internal/par
            - github.com/lakedredge/dredge/internal/pattern
            - github.com/lakedredge/dredge/internal/runstate
            - github.com/lakedredge/dredge/internal/scratch
            - github.com/lakedredge/dredge/internal/stall
            - github.com/lakedredge/dredge/internal/waits
          deny:
            - {pkg: github.com/apache/beam, desc: Beam starts in transforms}
            - {pkg: github.com/lakedredge/dredge, desc: imports point towards model}
        internal:
          # Both runners and the tests' cluster start prism's server.
          files: ["${base-path}/internal/**", "!**/internal/testkit/**", "!**/internal/prismserver/**", "!$test"]
          deny:
            - {pkg: github.com/apache/beam, desc: Beam starts in transforms}
            - {pkg: github.com/lakedredge/dredge/transforms, desc: imports point towards model}
            - {pkg: github.com/lakedredge/dredge/runners, desc: imports point towards model}
            - {pkg: github.com/lakedredge/dredge/pipelines, desc: imports point towards model}
        transforms:
          files: ["**/transforms/**", "!$test"]
          deny:
            - {pkg: github.com/lakedredge/dredge/runners, desc: a transform runs on any runner}
            - {pkg: github.com/lakedredge/dredge/pipelines, desc: imports point towards model}
        runners:
          files: ["**/runners/**", "!$test"]
          deny:
            - {pkg: github.com/lakedredge/dredge/pipelines, desc: runners know no job}
  exclusions:
    rules:
      - {path: _test\.go, linters: [gocognit]}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
