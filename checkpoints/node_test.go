package checkpoints_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// node is the built binary, serving. This module cannot import the server's test helpers.
type node struct {
	*testing.T
	binary, data  string
	listen, admin string
	process       *exec.Cmd
	tls           *tls.Config
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startNode(t *testing.T) *node {
	n := &node{T: t, binary: os.Getenv("HALFWAY_TEST_BINARY"), data: t.TempDir(), listen: freeAddress(), admin: freeAddress()}
	if n.binary == "" {
		n.binary = filepath.Join(t.TempDir(), "halfway")
		if output, err := exec.Command("go", "-C", "..", "build", "-o", n.binary, "./cmd/halfway").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	t.Cleanup(n.kill)
	n.start()
	n.tls = &tls.Config{RootCAs: x509.NewCertPool()}
	n.tls.RootCAs.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(n.data, "ca.pem"))))
	return n
}

// freeAddress has a port below the ephemeral range, which stays free across a restart.
func freeAddress() string {
	for {
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 5000+rand.IntN(4000))); err == nil {
			l.Close()
			return l.Addr().String()
		}
	}
}

func (n *node) start() {
	n.process = exec.Command(n.binary, "serve", "--data", n.data, "--listen", n.listen, "--host", n.listen, "--admin", n.admin)
	n.process.Stderr = n.Output()
	must(0, n.process.Start())
	n.eventually("the node is ready", func() bool {
		response, err := http.Get("http://" + n.admin + "/healthz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}

func (n *node) kill() {
	_ = n.process.Process.Kill()
	_ = n.process.Wait()
}

// run runs a command as the operator.
func (n *node) run(line string) []byte {
	n.Helper()
	command := exec.Command(n.binary, strings.Fields(line+" --json")...)
	command.Env = []string{
		"HALFWAY_CONNECTION_STRING=" + string(bytes.TrimSpace(must(os.ReadFile(filepath.Join(n.data, "connection-string"))))),
		"HALFWAY_CA=" + filepath.Join(n.data, "ca.pem"),
	}
	command.Stderr = n.Output()
	return must(command.Output())
}

// key returns the connection string of a new key.
func (n *node) key(rights, path string) string {
	var issued struct{ ConnectionString string }
	must(0, json.Unmarshal(n.run(fmt.Sprintf("key create %s --rights %[1]s --path %s", rights, path)), &issued))
	return issued.ConnectionString
}

func (n *node) eventually(what string, holds func() bool) {
	n.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.Fatalf("waited in vain until %s", what)
		}
	}
}
