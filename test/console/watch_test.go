package console_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
	"go.yaml.in/yaml/v3"

	"example.com/halfway/internal/audit"
	"example.com/halfway/internal/testbed"
)

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestAuditLog(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "audit.log")
	node := testbed.StartNode(t, "--audit-log", file)
	logged := func(parts ...string) {
		t.Helper()
		testbed.Eventually(t, "the audit log has "+strings.Join(parts, " "), func() bool {
			content, _ := os.ReadFile(file)
			return regexp.MustCompile(strings.Join(parts, ".*")).Match(content)
		})
	}
	node.Operator.Run("queue", "create", "orders")
	node.Operator.Serve("expose", "site", startTarget(t).URL)
	reader := node.Operator.Key("reader", "listen", "/")
	_, secret, _ := strings.Cut(reader.ConnectionString(), "SharedAccessKey=")
	logged("key created", "reader")
	if err := os.Rename(file, file+".1"); err != nil {
		t.Fatal(err)
	}

	for _, request := range []string{"POST /orders/messages", "PUT /other", "GET /site/page", "GET /.api/keys", "GET /.Resources/Queues"} {
		method, path, _ := strings.Cut(request, " ")
		call(node, reader, method, strings.ReplaceAll(path, ".", "$"), "")
		logged("HTTP request refused", "forbidden", method, path, "reader")
	}
	call(node, reader, http.MethodGet, "/$hc/site?sb-hc-action=connect", "",
		"Connection", "Upgrade", "Upgrade", "websocket", "Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==")
	logged("HTTP request refused", "forbidden", "hc/site", "reader")
	testbed.Fetch(t, node.HTTP(), http.MethodGet, "http://"+node.Admin+"/debug/pprof/", "")
	logged("HTTP request refused", "unauthorized", "pprof")
	reader.Start("connect", "site").Wait()
	logged(`"request refused`, "forbidden", "site", "reader")
	// A name and a secret the wrong way round.
	options := &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(secret, "reader")}
	if _, err := amqp.Dial(context.Background(), "amqp://"+node.Address, options); err == nil {
		t.Fatal("a wrong key connected")
	}
	logged("AMQP client refused", "unauthorized", "wrong key")

	for range 200 {
		testbed.Fetch(t, node.HTTP(), http.MethodGet, node.URL("/$api/keys?sb-hc-token=mistaken"), "")
	}
	testbed.Eventually(t, "every refusal is counted", func() bool {
		return strings.Contains(node.Metrics(), `halfway_refusals_total{code="unauthorized"} 202`+"\n")
	})
	content := read(t, file)
	// The flood may straddle two windows.
	if strings.Count(content, "unauthorized") > 2*audit.MaxRefusalsOfCaller || strings.Contains(content, secret) || strings.Contains(content, "mistaken") {
		t.Errorf("too much was logged:\n%s", content)
	}
	for line := range strings.Lines(content) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestMetricsAreDocumented(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	for _, line := range []string{"queue create orders", "send orders hello", "hub create readings", "send readings 1"} {
		node.Operator.Run(strings.Fields(line)...)
	}
	call(node, node.Operator, http.MethodPost, "/readings/consumergroups/all/checkpoints", `[{"partition":0,"sequenceNumber":-1}]`)
	page, exported := read(t, testbed.Root(t), "docs", "monitoring.md"), node.Metrics()
	for _, match := range regexp.MustCompile(`# TYPE (halfway_\w+) (\w+)`).FindAllStringSubmatch(exported, -1) {
		if !strings.Contains(page, "| `"+match[1]+"` | "+match[2]+" |") {
			t.Errorf("docs/monitoring.md lacks the %s %s", match[2], match[1])
		}
	}

	var rules struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	if err := yaml.Unmarshal([]byte(read(t, testbed.Root(t), "packaging", "prometheus", "alerts.yml")), &rules); err != nil {
		t.Fatal(err)
	}
	for _, rule := range rules.Groups[0].Rules {
		for _, name := range regexp.MustCompile(`halfway_\w+`).FindAllString(rule.Expr, -1) {
			if !strings.Contains(exported, "# TYPE "+name+" ") {
				t.Errorf("%s uses %s, which is not exported", rule.Alert, name)
			}
		}
	}
}
