version: "2"

run:
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [example.com/halfway]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - intrange
    - modernize
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    errcheck:
      # These fail only on a connection or stream whose next use fails too.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (net/http.ResponseWriter).Write
    forbidigo:
      forbid:
        - pattern: ^(t|tb|b|f)\.Skip(f|Now)?$
          msg: no test is skipped; scripts/install-test-deps installs what tests need
    gocritic:
      disabled-checks: [appendAssign, ifElseChain]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-naming
        - name: error-return
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: var-declaration
        - name: var-naming
          arguments: [[], [], [{skip-package-name-checks: true}]]

    # Imports point one way, down from cmd and internal/node: see docs/architecture.md.
    depguard:
      rules:
        agents-link-no-server-code:
          files:
            - "**/listener-agent/**"
            - "**/client-agent/**"
            - "**/internal/agent/**"
            - "${base-path}/relay/**"
            - "${base-path}/nat/**"
            - "!$test"
          deny:
            - {pkg: example.com/halfway/broker, desc: &agent "an application that embeds an agent links no server code"}
            - {pkg: example.com/halfway/registry, desc: *agent}
            - {pkg: example.com/halfway/rendezvous, desc: *agent}
            - {pkg: example.com/halfway/internal/amqp, desc: *agent}
            - {pkg: example.com/halfway/internal/backup, desc: *agent}
            - {pkg: example.com/halfway/internal/directory, desc: *agent}
            - {pkg: example.com/halfway/internal/frontend, desc: *agent}
            - {pkg: example.com/halfway/internal/gate, desc: *agent}
            - {pkg: example.com/halfway/internal/keys, desc: *agent}
            - {pkg: example.com/halfway/internal/store, desc: *agent}
            - {pkg: github.com/caddyserver, desc: *agent}
            - {pkg: github.com/spf13/cobra, desc: *agent}
        broker-has-no-protocol:
          files: ["${base-path}/broker/**", "!$test"]
          deny:
            - {pkg: net/http, desc: &protocol "protocols belong to the front ends"}
            - {pkg: github.com/gorilla/websocket, desc: *protocol}
            - {pkg: example.com/halfway/internal/amqp, desc: *protocol}
            - {pkg: example.com/halfway/internal/gate, desc: *protocol}
            - {pkg: example.com/halfway/relay, desc: *protocol}
            - {pkg: example.com/halfway/rendezvous, desc: *protocol}
        front-ends-are-on-top:
          files:
            - "${base-path}/broker/**"
            - "${base-path}/registry/**"
            - "${base-path}/rendezvous/**"
            - "${base-path}/internal/{amqp,directory,gate,keys,store}/**"
            - "!$test"
          deny:
            - {pkg: example.com/halfway/internal/frontend, desc: "front ends call the core, not the reverse"}
        only-the-command-imports-the-node:
          files: ["$all", "!${base-path}/{cmd,test,bench}/**", "!**/internal/{node,testbed}/**", "!$test"]
          deny:
            - {pkg: example.com/halfway/internal/node, desc: "the node assembles the other packages"}
            - {pkg: example.com/halfway/internal/store/engine, desc: &engine "use the store interface; the node chooses the engine"}
        engines-stay-behind-the-interface:
          files: ["$all", "!${base-path}/{test,bench}/**", "!**/internal/store/**", "!**/*test/**", "!$test"]
          deny:
            - {pkg: github.com/cockroachdb/pebble, desc: *engine}
            - {pkg: github.com/jackc/pgx, desc: *engine}
            - {pkg: example.com/halfway/internal/store/pebblestore, desc: *engine}
            - {pkg: example.com/halfway/internal/store/pgstore, desc: *engine}
        pion-stays-in-nat:
          files: ["$all", "!${base-path}/{nat,bench,test}/**", "!$test"]
          deny:
            - {pkg: github.com/pion, desc: "use the nat package"}
        leaves:
          files: ["${base-path}/internal/{fault,names,sas,wire}/**", "!$test"]
          list-mode: lax
          allow:
            - example.com/halfway/internal/fault
            - example.com/halfway/internal/names
            - example.com/halfway/internal/sas
            - example.com/halfway/internal/textfile
          deny:
            - {pkg: example.com/halfway, desc: "both agents and the node import this package, so it imports neither"}
        test-libraries-stay-in-tests:
          files: ["$all", "!${base-path}/{test,bench,checkpoints}/**", "!**/internal/testbed/**", "!**/*test/**", "!$test"]
          deny:
            - {pkg: github.com/Azure, desc: &tests "for tests and benchmarks only"}
            - {pkg: github.com/chromedp, desc: *tests}
            - {pkg: github.com/nats-io, desc: *tests}
            - {pkg: google.golang.org/grpc, desc: *tests}
            - {pkg: example.com/halfway/internal/testbed, desc: *tests}

  exclusions:
    paths: [test/js/node_modules]
    rules:
      - linters: [errcheck]
        text: '(Close|CloseWrite|CloseRead|Deadline|SetLinger|os\.Remove(All)?)` is not checked'
