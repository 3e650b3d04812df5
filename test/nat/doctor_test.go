package nat_test

import (
	"encoding/json"
	"strings"
	"testing"

	"example.com/halfway/internal/doctor"
	"example.com/halfway/internal/natlab"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/test/nat/rig"
)

// expectFinding runs doctor, and looks for text in one check's status, detail and remedy.
func expectFinding(t *testing.T, client testbed.Client, exit int, name string, texts ...string) testbed.Result {
	t.Helper()
	result := client.Try("doctor", "--json")
	var report doctor.Report
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || result.Status != exit {
		t.Fatalf("want a report and status %d, got %+v", exit, result)
	}
	findings := map[string]string{}
	for _, check := range report.Checks {
		findings[check.Name] = string(check.Status) + ": " + check.Detail + "; " + check.Remedy
		if needed := check.Status == doctor.Failed || check.Status == doctor.Warning; needed != (check.Remedy != "") {
			t.Errorf("status and remedy disagree in %+v", check)
		}
	}
	for _, text := range texts {
		if !strings.Contains(findings[name], text) {
			t.Errorf("%s reads %q, want %q in it", name, findings[name], text)
		}
	}
	return result
}

func TestDoctorNamesEachNAT(t *testing.T) {
	t.Parallel()
	findings := map[natlab.Kind][2]string{
		natlab.Open:           {"ok: none", "ok: chance high"},
		natlab.PortRestricted: {"ok: cone", "ok: chance high"},
		natlab.Sequential:     {"steps of 1", "ok: chance good"},
		natlab.Step:           {"steps of 2", "ok: chance good"},
		natlab.Random:         {"warning: random", "warning: chance fair"},
		natlab.UDPBlocked:     {"skipped", "warning: chance low"},
	}
	for _, config := range []natlab.Config{
		{A: natlab.Open, B: natlab.PortRestricted}, {A: natlab.Sequential, B: natlab.Step}, {A: natlab.Random, B: natlab.UDPBlocked},
	} {
		r := rig.Start(t, config)
		for host, kind := range map[natlab.Host]natlab.Kind{natlab.A: config.A, natlab.B: config.B} {
			expectFinding(t, r.On(host), 0, "nat", findings[kind][0])
			expectFinding(t, r.On(host), 0, "direct", findings[kind][1])
			if kind == natlab.UDPBlocked {
				expectFinding(t, r.On(host), 0, "udp", "warning", "7443 and 7444", "firewall")
			}
		}
	}
}

func TestDoctorNamesEachFailure(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	if text := node.Operator.Run("doctor"); strings.Count(text, "  ok  ") != strings.Count(text, "\n") {
		t.Errorf("a sound machine reads:\n%s", text)
	}
	expectFinding(t, testbed.NewClient(t), 2, "settings", "failed", "halfway login")
	expectFinding(t, node.Operator.With("HALFWAY_CA="+testbed.StartNode(t).CAFile), 1, "tls", "failed", "not trusted", "HALFWAY_CA")

	brief := node.Operator.Key("brief", "send", "/", "--expires", "1h")
	expectFinding(t, brief, 0, "key", "warning", "only until")
	node.Operator.Run("key", "revoke", "brief")
	expectFinding(t, brief, 3, "key", "failed", "new invite")

	proxied := node.Operator.With(
		"HALFWAY_CONNECTION_STRING="+strings.Replace(node.Operator.ConnectionString(), "localhost", "node.invalid", 1),
		"HTTPS_PROXY=http://user:hunter2@"+testbed.FreeAddress(t))
	expectFinding(t, proxied, 1, "dns", "skipped")
	if result := expectFinding(t, proxied, 1, "proxy", "failed", "HTTPS_PROXY"); strings.Contains(result.Stdout+result.Stderr, "hunter2") {
		t.Error("the proxy's password was printed")
	}

	node.Kill()
	expectFinding(t, node.Operator, 1, "tcp", "failed", "running")
}
