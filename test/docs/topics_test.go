package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// desk is a reader of one page, at the machine of a node, with the operator's key.
type desk struct {
	testbed.Client
	t     *testing.T
	page  page
	node  *testbed.Node
	swaps []string // what the page says and what is typed, in turn
}

func newDesk(t *testing.T, name string, swaps ...string) *desk {
	t.Parallel()
	node := newReader(t).StartNode()
	swaps = append(swaps, "relay.example.com:7443", node.Host, "localhost:7443", node.Host)
	return &desk{node.Operator.With("CURL_CA_BUNDLE=" + node.CAFile), t, readPage(t, "docs/"+name), node, swaps}
}

// follow types a block's lines and returns what they printed. A command that keeps
// running is left so, as if in a terminal of its own.
func (d *desk) follow(heading string, index int, leftOut ...string) string {
	d.t.Helper()
	running := regexp.MustCompile(`^halfway (expose|connect|proxy|listen) |--follow|hub tail \S+( --from .*)?$`)
	var printed strings.Builder
	for _, line := range d.page.block(d.t, heading, "sh", index).lines() {
		line, _, _ = strings.Cut(strings.NewReplacer(d.swaps...).Replace(line), "  # ")
		if line = strings.TrimSpace(line); slices.ContainsFunc(leftOut, func(part string) bool { return strings.Contains(line, part) }) {
			continue
		}
		if running.MatchString(line) {
			line += " 2>&1 &"
		}
		printed.WriteString(d.Shell(line).Output())
	}
	return printed.String()
}

func (d *desk) save(name string, b block) {
	assert.OK(d.t, os.WriteFile(filepath.Join(d.Getenv("HOME"), name), []byte(b.text), 0o600))
}

func freePort(t *testing.T) string { return strconv.Itoa(testbed.FreePorts(t, 1)) }

func TestThePageOnKeys(t *testing.T) {
	d := newDesk(t, "keys.md", "delete acme", "delete acme --yes")
	assert.Contains(t, d.follow("Keys", 0), "Key contractor may send on /office/ssh", "Key contractor may listen,send on /office")
	assert.Contains(t, d.follow("Namespaces", 0), "in namespace acme")
}

func TestThePageOnNames(t *testing.T) {
	d := newDesk(t, "registry.md")
	d.Shell("halfway queue create office/jobs; halfway ca > ca.pem")
	assert.Contains(t, d.follow("Browsing", 0), "office/jobs ", "<title>jobs</title>")
}

func TestThePageOnHTTP(t *testing.T) {
	d := newDesk(t, "http.md", ":3000", ":"+startWebServer(t, "demo"), ":8080", ":"+startWebServer(t, "wiki"), " 8080", " "+freePort(t))
	assert.Contains(t, d.follow("HTTP endpoints", 0), "Serving demo", "wiki: GET /", "Forwarding http://127.0.0.1:")
	assert.Contains(t, d.follow("Domains", 0), "Key shop may listen,publish", "Serving shop")
}

func TestThePageOnTheProxy(t *testing.T) {
	d := newDesk(t, "proxy.md", "1080", freePort(t))
	d.Serve("expose", "office/api", startWebServer(t, "api"))
	d.Serve("expose", "office/lab/web", startWebServer(t, "web"))
	assert.Contains(t, d.follow("The proxy", 0), "api: GET /health", "web: GET /")
}

func TestThePageOnOneWayMessages(t *testing.T) {
	d := newDesk(t, "one-way.md", "tail -f app.log", "echo a line")
	other := d.Serve("listen", "alerts", "--multicast")
	d.follow("One-way and multicast messages", 0)
	for _, want := range []string{"disk full", "a line", "disk full"} {
		assert.Equal(t, "the message", other.Event("message")["body"], want)
	}
}

func TestThePageOnQueues(t *testing.T) {
	d := newDesk(t, "messaging.md", "purge jobs", "purge jobs --yes")
	assert.Contains(t, d.follow("Queues, topics and buffers", 0), `{"item": 7}`)
	d.save("entities.json", d.page.block(t, "Entities as a file", "json", 0))
	d.Shell("halfway apply entities.json; halfway send news hello -p region=eu; halfway queue create logs; halfway queue create copy; echo a line > app.log")
	assert.Contains(t, d.follow("Receiving", 0), "a line\n", `"hello"`)
}

func TestThePageOnFilters(t *testing.T) {
	d := newDesk(t, "filters.md")
	d.Run("topic", "create", "orders")
	d.follow("Filters and actions", 0)
	d.Run("send", "orders", "for acme", "-p", "customer=acme")
	assert.Contains(t, d.Run("receive", "orders/subscriptions/urgent", "--json"), "for acme", `"priority":9`)
}

func TestThePageOnHubs(t *testing.T) {
	d := newDesk(t, "event-hubs.md")
	assert.Contains(t, d.follow("Event hubs", 0), "celsius")
	d.follow("Reading", 0, "--count 100") // which waits for as many
	assert.Contains(t, d.Shell("cat archive.log").Output(), "celsius")
}

func TestThePageOnBackups(t *testing.T) {
	d := newDesk(t, "backup.md", "/srv/halfway", "restored")
	d.Shell("halfway queue create orders; halfway send orders kept")
	d.follow("Backup and restore", 0, "halfway serve")
	restored := testbed.StartNode(t, "--data", filepath.Join(d.Getenv("HOME"), "restored"))
	assert.Equal(t, "the message", restored.Operator.Run("receive", "orders"), "kept")
}

func TestThePageOnTheSidecar(t *testing.T) {
	d := newDesk(t, "sidecar.md")
	d.save("agent.toml", d.page.block(t, "The sidecar", "toml", 0))
	d.save("invite", block{text: d.ConnectionString()})
	d.Shell(d.page.block(t, "The sidecar", "sh", 0).lines()[0])
}
