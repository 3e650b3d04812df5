package testbed

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/halfway/credentials"
)

// Node is `halfway serve`, ready.
type Node struct {
	*Process
	Address string // IP and port
	Host    string // what its connection strings name
	Admin   string
	DataDir string
	CAFile  string
	// Operator runs commands with the operator's key.
	Operator Client

	machine Client
	args    []string
}

// StartNode starts a node on free ports with an empty data folder. A --listen,
// --admin or --data among the flags replaces the testbed's.
func StartNode(t T, flags ...string) *Node {
	t.Helper()
	return NewClient(t).StartNode(flags...)
}

// StartNode is the function of that name, with c's environment and prefix.
func (c Client) StartNode(flags ...string) *Node {
	c.T.Helper()
	n := &Node{machine: c, args: append([]string{"serve"}, flags...)}
	setting := func(flag string, otherwise func() string) string {
		if !slices.Contains(n.args, flag) {
			n.args = append(n.args, flag, otherwise())
		}
		return n.args[slices.Index(n.args, flag)+1]
	}
	setting("--listen", func() string { return FreeAddress(c.T) })
	setting("--admin", func() string { return FreeAddress(c.T) })
	n.DataDir = setting("--data", func() string { return filepath.Join(c.T.TempDir(), "data") })
	n.CAFile = filepath.Join(n.DataDir, credentials.CAFile)
	n.Restart()
	return n
}

// Restart kills the node if it is running, and starts it again as it was.
func (n *Node) Restart() {
	n.machine.T.Helper()
	if n.Process != nil {
		n.Kill()
	}
	service := n.machine.Serve(n.args...)
	n.Process, n.Address, n.Host, n.Admin = service.Process, service.Address, service.Ready["host"], service.Ready["admin"]
	n.Operator = n.machine.With(
		"HALFWAY_CONNECTION_STRING="+strings.TrimSpace(n.read(filepath.Join(n.DataDir, credentials.ConnectionStringFile))),
		"HALFWAY_CA="+n.CAFile)
}

func (n *Node) read(path string) string {
	n.machine.T.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		n.machine.T.Fatalf("%v", err)
	}
	return string(text)
}

// URL returns the address of path, which starts with a slash.
func (n *Node) URL(path string) string { return "https://" + n.Host + path }

// Credentials returns a client's key and the node's CA, for the Go packages.
func (n *Node) Credentials(c Client) credentials.Credentials {
	return credentials.Credentials{Secret: c.ConnectionString(), CA: n.read(n.CAFile)}
}

// TLS returns a configuration that trusts the node.
func (n *Node) TLS() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(n.read(n.CAFile)))
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}

// HTTP returns an HTTP/1.1 client that trusts the node and follows no redirect.
func (n *Node) HTTP() *http.Client {
	transport := &http.Transport{TLSClientConfig: n.TLS(), MaxIdleConnsPerHost: 256, DisableCompression: true}
	n.machine.T.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// Answer is an HTTP response, read whole.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Fetch makes one request. header holds names and values in turn.
func Fetch(t T, client *http.Client, method, url, body string, header ...string) Answer {
	t.Helper()
	answer, err := TryFetch(context.Background(), client, method, url, body, header...)
	if err != nil {
		t.Fatalf("%s %s: %v", method, url, err)
	}
	return answer
}

// TryFetch is Fetch for a request that may be cut short. The status is then 0.
func TryFetch(ctx context.Context, client *http.Client, method, url, body string, header ...string) (Answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return Answer{}, err
	}
	for pair := range slices.Chunk(header, 2) {
		if request.Header.Add(pair[0], pair[1]); pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	response, err := client.Do(request)
	if err != nil {
		return Answer{}, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return Answer{}, err
	}
	return Answer{response.StatusCode, response.Header, string(text)}, nil
}

// Metrics returns the text of /metrics.
func (n *Node) Metrics() string {
	n.machine.T.Helper()
	return Fetch(n.machine.T, n.HTTP(), http.MethodGet, "http://"+n.Admin+"/metrics", "").Body
}
