package limits_test

import (
	"log/slog"
	"strings"
	"testing"

	"example.com/halfway/internal/audit"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/internal/textfile"
)

func failure[T any](_ T, err error) error { return err }

func TestEachTextTakesItsLengthAndNoMore(t *testing.T) {
	invite := sas.Invite{Connection: sas.Connection{Host: "localhost", KeyName: "k", Secret: "s"}}.Encode()
	for _, limit := range []struct {
		what   string
		figure int
		try    func(n int) error
	}{
		{"a namespace's name", 63, func(n int) error { return failure(names.ParseNamespace(xs(n))) }},
		{"a host name", 253, func(n int) error { return failure(names.ParseDomain(strings.Repeat("x.", 100) + xs(n-200))) }},
		{"an invite", 4 * kib, func(n int) error { return failure(sas.ParseInvite(padded(invite, n))) }},
		{"a file", 16 * mib, func(n int) error { return failure(textfile.Read(testbed.TempFile(t, xs(n)))) }},
	} {
		if at, past := limit.try(limit.figure), limit.try(limit.figure+1); at != nil || past == nil {
			t.Errorf("%s at %d: %.200v; past it: %.200v", limit.what, limit.figure, at, past)
		}
	}
}

func TestACommandRefusesAFileThatIsTooLarge(t *testing.T) {
	t.Parallel()
	file, user := testbed.TempFile(t, xs(16*mib+1)), testbed.NewClient(t)
	serve := []string{"serve", "--listen", testbed.FreeAddress(t), "--admin", "127.0.0.1:0", "--data", t.TempDir()}
	for _, args := range [][]string{append(serve, "--apply", file), append(serve, "--root-key-file", file), {"agent", "--config", file}} {
		if result := user.Try(args...); result.Status == 0 || !strings.Contains(result.Stderr, "larger than 16 MiB") {
			t.Errorf("%v: %+v", args, result)
		}
	}
}

func TestOneCallersRefusalsAreBounded(t *testing.T) {
	var out strings.Builder
	log := audit.New(slog.NewTextHandler(&out, nil), func(fault.Code) {}).Logger()
	for range 31 {
		log.Info("stranger", "from", "192.0.2.1", "path", xs(401), "error", fault.Unauthorized)
		log.Info("insider", "key", "ann", "path", xs(400), "error", fault.Forbidden)
	}
	for text, want := range map[string]int{"stranger": 30, "insider": 30, "path=" + xs(400) + " ": 60} {
		assert.Equal(t, "lines with "+text, strings.Count(out.String(), text), want)
	}
}
