// Package doctor finds out why a machine does not reach its node, or does not go direct.
package doctor

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"strings"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/nat"
)

// Status is the result of a check.
type Status string

// The statuses. With only warnings Halfway works, though not at its best.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Check is one finding. Warnings and failures have a remedy.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`

	code fault.Code // of a failure
}

// Report is every check, in the order in which each depends on the last.
type Report struct {
	Checks []Check `json:"checks"`
	// NAT is empty if it was not checked.
	NAT nat.Kind `json:"nat,omitempty"`
}

// Err names the check that failed, with the code of its cause, or is nil.
func (r Report) Err() error {
	for _, check := range r.Checks {
		if check.Status == Failed {
			return fault.New(check.code, "the %s check failed", check.Name)
		}
	}
	return nil
}

// Doctor examines one machine.
type Doctor struct {
	// Credentials loads the ones in use.
	Credentials func() (credentials.Credentials, error)
	// Resolver may be nil, for the system's.
	Resolver *net.Resolver
}

// examination is what the checks have learnt so far.
type examination struct {
	Doctor
	node    *dial.Node
	proxied bool
	reached netip.Addr // the node's address, or the proxy's
	mapping nat.Mapping
}

// Examine runs the checks. Those after a failure are skipped.
func (d Doctor) Examine(ctx context.Context) Report {
	e := &examination{Doctor: d}
	var report Report
	for _, step := range []struct {
		name string
		run  func(context.Context) Check
	}{
		{"settings", e.settings}, {"dns", e.dns}, {"proxy", e.proxy}, {"tcp", e.tcp}, {"tls", e.tls},
		{"clock", e.clock}, {"key", e.key}, {"udp", e.udp}, {"nat", e.natKind}, {"direct", e.direct},
	} {
		check := skipped("an earlier check failed")
		if report.Err() == nil {
			check = step.run(ctx)
		}
		check.Name = step.name
		report.Checks = append(report.Checks, check)
	}
	if e.node != nil {
		e.node.Close()
	}
	report.NAT = e.mapping.Kind
	return report
}

func ok(detail string) Check      { return Check{Status: OK, Detail: detail} }
func skipped(detail string) Check { return Check{Status: Skipped, Detail: detail} }

func warning(detail, remedy string) Check {
	return Check{Status: Warning, Detail: detail, Remedy: remedy}
}

// failed splits err, whose text by convention is the cause, a semicolon and the
// remedy. A remedy that is given replaces err's own.
func failed(err error, remedy string) Check {
	detail, own := err.Error(), "see the node's log"
	if i := strings.LastIndex(detail, "; "); i >= 0 {
		detail, own = detail[:i], detail[i+2:]
	}
	return Check{Status: Failed, Detail: detail, Remedy: cmp.Or(remedy, own), code: fault.CodeOf(err)}
}
