package relay_test

import (
	"crypto/tls"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/engine"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestFirstStart(t *testing.T) {
	t.Parallel()
	address, admin := testbed.FreeAddress(t), testbed.FreeAddress(t)
	user := testbed.NewClient(t)
	serve := testbed.Start(t, user.With("HALFWAY_LISTEN="+address, "HALFWAY_ADMIN="+admin).Command("serve"))
	testbed.Eventually(t, "the node is ready", func() bool { return user.Try("health", "--admin", admin).Status == 0 })
	user.Run("health")
	open(t, startTunnel(user, user, "a", echoBackend(t)).connect.Address).Close()

	data := filepath.Join(user.Getenv("HOME"), ".local/share/halfway")
	for path, want := range map[string]os.FileMode{data: 0o700, filepath.Join(data, "connection-string"): 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v", path, err)
		}
	}
	operator, err := os.ReadFile(filepath.Join(data, "connection-string"))
	assert.OK(t, err)
	_, port, _ := net.SplitHostPort(address)
	secret, found := strings.CutPrefix(strings.TrimSpace(string(operator)), "Endpoint=sb://localhost:"+port+"/;SharedAccessKeyName=RootManageSharedAccessKey;SharedAccessKey=")
	if status, printed := serve.Stop(), serve.Output()+serve.Log(); !found || status != 0 || strings.Contains(printed, secret) || strings.Contains(printed, "hw1_") {
		t.Errorf("exit status %d, having printed:\n%s", status, printed)
	}
	user.Try("health").Expect(t, 1)
}

func TestOperatorSecretFromAFile(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "secret")
	assert.OK(t, os.WriteFile(file, []byte("\xef\xbb\xbf a-secret-known-in-advance \r\n"), 0o600))
	node := testbed.StartNode(t, "--root-key-file", file)
	if !strings.HasSuffix(node.Operator.ConnectionString(), "SharedAccessKey=a-secret-known-in-advance") {
		t.Error(node.Operator.ConnectionString())
	}
	assert.OK(t, os.WriteFile(file, []byte("short"), 0o600))
	testbed.NewClient(t).Try("serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--root-key-file", file).Expect(t, 2, "at least 16")
}

func TestNewerStoreIsRefused(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	s, err := engine.Open(t.Context(), engine.Config{DataDir: data})
	assert.OK(t, err)
	var batch store.Batch
	batch.Put([]byte(store.FormatKey), []byte(strconv.Itoa(store.FormatVersion+1)))
	assert.OK(t, s.Commit(t.Context(), &batch))
	assert.OK(t, s.Close())
	testbed.NewClient(t).Try("serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--data", data).Expect(t, 2, "newer Halfway")
}

func TestCertificateNames(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t, "--host", "localhost", "--host", "Relay.Example:443")
	node.Operator.Namespace("acme")
	_, port, _ := net.SplitHostPort(node.Address)
	for name, valid := range map[string]bool{
		"localhost": true, "127.0.0.1": true, "::1": true, "localhost:" + port: true, "127.0.0.1:" + port: true,
		"relay.example": true, "relay.example:443": true, "acme.relay.example": true, "acme.localhost:" + port: true,
		"other.example": false, "nobody.relay.example": false,
	} {
		config := node.TLS()
		config.ServerName = name
		conn, err := tls.Dial("tcp", node.Address, config)
		if (err == nil) != valid {
			t.Errorf("%s: %v", name, err)
		}
		if err == nil {
			conn.Close()
		}
	}
}

func TestAdminPort(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	open(t, startTunnel(node.Operator, node.Operator, "a", echoBackend(t)).connect.Address)
	metrics := node.Metrics()
	for _, want := range []string{`halfway_relay_agents{namespace="default"} 2`, `halfway_relay_listeners{namespace="default"} 1`, `halfway_relay_pipes{namespace="default"} 1`} {
		if !strings.Contains(metrics, want) || strings.Contains(metrics, "halfway_relay_bytes_total 0") {
			t.Errorf("the metrics lack %s, or count no bytes", want)
		}
	}
	for token, want := range map[string]int{
		"": http.StatusUnauthorized, node.Operator.Token("/"): http.StatusOK,
		node.Operator.Key("k", "send", "/").Token("/"): http.StatusForbidden, node.Operator.Namespace("acme").Token("/"): http.StatusForbidden,
	} {
		if got := testbed.Fetch(t, node.HTTP(), "GET", "http://"+node.Admin+"/debug/pprof/heap", "", "Authorization", token).Status; got != want {
			t.Errorf("a profile: %d, want %d", got, want)
		}
	}
}
