package doctor

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/halfway/credentials"
)

func examine(t *testing.T, host, ca string) Report {
	offline := &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("no DNS in tests")
	}}
	return Doctor{Resolver: offline, Credentials: func() (credentials.Credentials, error) {
		return credentials.Credentials{Secret: "Endpoint=sb://" + host + "/;SharedAccessKeyName=k;SharedAccessKey=s", CA: ca}, nil
	}}.Examine(t.Context())
}

func expect(t *testing.T, report Report, name string, status Status, detail, remedy string) {
	t.Helper()
	check := report.Checks[slices.IndexFunc(report.Checks, func(c Check) bool { return c.Name == name })]
	if check.Status != status || !strings.Contains(check.Detail, detail) || !strings.Contains(check.Remedy, remedy) {
		t.Errorf("got %+v, want %s with %q and %q", check, status, detail, remedy)
	}
}

func TestAnUnknownNameStopsTheExamination(t *testing.T) {
	t.Setenv("NO_PROXY", "*")
	report := examine(t, "node.invalid:7443", "")
	expect(t, report, "dns", Failed, "node.invalid", "DNS settings")
	expect(t, report, "tcp", Skipped, "earlier", "")
	if report.Err() == nil {
		t.Error("the report holds no error")
	}
}

// A real node's clock cannot be set apart from the test's.
func TestAWrongClockIsMeasured(t *testing.T) {
	for offset, want := range map[time.Duration]string{
		20*time.Minute + 30*time.Second: "20m", -365 * 24 * time.Hour: "8760h0m",
	} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", time.Now().Add(offset).UTC().Format(http.TimeFormat))
			_, _ = io.WriteString(w, "{}")
		}))
		defer server.Close()
		ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
		report := examine(t, server.Listener.Addr().String(), string(ca))
		expect(t, report, "clock", Warning, want, "set the clock")
		expect(t, report, "clock", Warning, map[bool]string{true: "behind", false: "ahead"}[offset > 0], "")
		expect(t, report, "udp", Warning, "no STUN", "log")
		if err := report.Err(); err != nil {
			t.Errorf("warnings made the error %v", err)
		}
	}
}
