// Package certificates tests public certificates through the built binary.
package certificates

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/letsencrypt/pebble/v2/ca"

	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// presented returns the node's certificate for a name, if the roots vouch for it.
func presented(node *testbed.Node, name string, roots *x509.CertPool) (*x509.Certificate, error) {
	conn, err := tls.Dial("tcp", node.Address, &tls.Config{ServerName: name, RootCAs: roots})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0], nil
}

func await(t *testing.T, node *testbed.Node, name string, roots *x509.CertPool) (certificate *x509.Certificate) {
	t.Helper()
	testbed.Eventually(t, name+" has the certificate", func() bool {
		certificate, _ = presented(node, name, roots)
		return certificate != nil
	})
	return certificate
}

// The first host is localhost, so that no client of these tests looks a name up.
func startNode(t *testing.T, port int, flags ...string) *testbed.Node {
	return testbed.StartNode(t, append(flags, "--listen", "127.0.0.1:"+strconv.Itoa(port), "--host", "localhost", "--host", "relay.example.com")...)
}

func TestACMEForNamesInUse(t *testing.T) {
	t.Parallel()
	port := testbed.FreePorts(t, 3)
	pebble := startAuthority(t, port+2, port)
	node := startNode(t, port, pebble.flags...)
	first := await(t, node, "relay.example.com", pebble.roots)

	node.Operator.Namespace("team")
	node.Operator.Serve("expose", "app", "http://"+testbed.FreeAddress(t), "--public", "--domain", "app.example.org")
	for _, unused := range []string{"other.example.org", "absent.relay.example.com", "team.localhost"} {
		if _, err := presented(node, unused, pebble.roots); err == nil {
			t.Errorf("%s has a public certificate", unused)
		}
	}
	await(t, node, "app.example.org", pebble.roots)
	await(t, node, "team.relay.example.com", pebble.roots)
	if got, want := pebble.checked(), []string{"app.example.org.", "relay.example.com.", "team.relay.example.com."}; !slices.Equal(got, want) {
		t.Errorf("the authority was asked for %v, want %v", got, want)
	}
	// As Azure's Go SDK dials.
	_, err := presented(node, "relay.example.com:"+strconv.Itoa(port), node.TLS().RootCAs)
	assert.OK(t, err)

	node.Restart()
	if again := await(t, node, "relay.example.com", pebble.roots); !again.Equal(first) {
		t.Error("a restarted node got another certificate")
	}
	if status := node.Stop(); status != 0 || strings.Contains(node.Log(), "PRIVATE KEY") {
		t.Errorf("status %d, log %s", status, node.Log())
	}
}

func TestACertificateThatIsDueIsRenewed(t *testing.T) {
	t.Parallel()
	port := testbed.FreePorts(t, 3)
	pebble := startAuthorityOf(t, port+2, port, ca.Profile{ValidityPeriod: 300}) // seconds: so short that it is due at once
	node := startNode(t, port, pebble.flags...)
	first := await(t, node, "relay.example.com", pebble.roots)
	node.Stop()
	node.Restart()
	testbed.Eventually(t, "it is renewed", func() bool { return !await(t, node, "relay.example.com", pebble.roots).Equal(first) })
}

func TestACMEOutlastsAnOutageOfTheStore(t *testing.T) {
	t.Parallel()
	port := testbed.FreePorts(t, 3)
	pebble := startAuthority(t, port+2, port)
	database, err := url.Parse(pgtest.Start(t).NewDatabase())
	assert.OK(t, err)
	postgres, line := database.Host, testbed.StartForwarder(t, "127.0.0.1:0", database.Host)
	database.Host = line.Address
	node := startNode(t, port, append(pebble.flags, "--store", database.String())...)
	node.Operator.Namespace("team")
	await(t, node, "relay.example.com", pebble.roots)
	line.Retarget(testbed.FreeAddress(t))
	line.Cut()
	await(t, node, "team.relay.example.com", node.TLS().RootCAs)
	node.AwaitLog("will try again")
	line.Retarget(postgres)
	await(t, node, "team.relay.example.com", pebble.roots)
}

func TestACMEOverHTTP(t *testing.T) {
	t.Parallel()
	port := testbed.FreePorts(t, 4)
	pebble, plain := startAuthority(t, port+2, port+3), "127.0.0.1:"+strconv.Itoa(port+2)
	node := startNode(t, port, append(pebble.flags, "--acme-http", plain)...)
	await(t, node, "relay.example.com", pebble.roots)
	got := testbed.Fetch(t, node.HTTP(), http.MethodGet, "http://"+plain+"/a?b", "", "Host", "relay.example.com")
	if want := "https://relay.example.com:" + strconv.Itoa(port) + "/a?b"; got.Header.Get("Location") != want {
		t.Errorf("got %+v, want a redirect to %s", got, want)
	}
}

func TestAFailedChallengeLeavesTheOwnCertificate(t *testing.T) {
	t.Parallel()
	port := testbed.FreePorts(t, 3)
	node := startNode(t, port, startAuthority(t, port+2, port+2).flags...)
	node.AwaitLog("must lead to this node on port 443")
	_, err := presented(node, "relay.example.com", node.TLS().RootCAs)
	assert.OK(t, err)
}

// selfSigned returns PEM texts for localhost, and roots that vouch for them.
func selfSigned(t *testing.T) (chain, key string, roots *x509.CertPool) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	assert.OK(t, err)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	assert.OK(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	assert.OK(t, err)
	chain, roots = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(chain))
	return chain, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})), roots
}

func TestFilesReloadAndInvitesKeepWorking(t *testing.T) {
	t.Parallel()
	chainFile, keyFile := filepath.Join(t.TempDir(), "chain.pem"), filepath.Join(t.TempDir(), "key.pem")
	write := func(file, text string) { assert.OK(t, os.WriteFile(file, []byte(text), 0o600)) }
	chain, key, roots := selfSigned(t)
	write(chainFile, chain)
	write(keyFile, key)
	node := startNode(t, testbed.FreePorts(t, 2), "--tls-cert", chainFile, "--tls-key", keyFile)
	_, err := presented(node, "localhost", roots)
	assert.OK(t, err)
	_, err = presented(node, "relay.example.com", node.TLS().RootCAs)
	assert.OK(t, err)

	invited := testbed.NewClient(t)
	invited.Run("login", testbed.JSON[testbed.Issued](node.Operator, "key", "create", "guest", "--rights", "send", "--path", "/").Invite)
	invited.Run("whoami")
	node.Operator.With("HALFWAY_CA=" + chainFile).Run("whoami")

	chain, key, newRoots := selfSigned(t)
	write(chainFile, "\uFEFF"+strings.ReplaceAll(chain, "\n", "\r\n"))
	node.AwaitLog("keeping the old one")
	_, err = presented(node, "localhost", roots)
	assert.OK(t, err)
	write(keyFile, key)
	await(t, node, "localhost", newRoots)
}

func TestTheOwnCACoversDomains(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	if _, err := presented(node, "app.example.org", node.TLS().RootCAs); err == nil {
		t.Error("a domain that nobody uses has a certificate")
	}
	node.Operator.Serve("expose", "app", "http://"+testbed.FreeAddress(t), "--public", "--domain", "app.example.org")
	_, err := presented(node, "app.example.org", node.TLS().RootCAs)
	assert.OK(t, err)
}

func TestWrongFlags(t *testing.T) {
	t.Parallel()
	nowhere := "https://" + testbed.FreeAddress(t)
	for flags, says := range map[string]string{
		"--tls-cert a.pem":                 "go together",
		"--tls-cert a.pem --tls-key b.pem": "no such file",
		"--acme admin":                     "not an email address",
		"--acme admin@example.com":         "needs a public host name",
		"--acme-http 127.0.0.1:0":          "need --acme",
	} {
		common := []string{"serve", "--data", t.TempDir(), "--listen", testbed.FreeAddress(t), "--admin", "127.0.0.1:0", "--acme-directory", nowhere}
		if got := testbed.NewClient(t).Try(append(common, strings.Fields(flags)...)...); got.Status != 2 || !strings.Contains(got.Stderr, says) {
			t.Errorf("%s: got %+v", flags, got)
		}
	}
}

// The authority reaches only the first node, and only the second is asked for the name.
func TestAClusterSharesCertificates(t *testing.T) {
	t.Parallel()
	port := testbed.FreePorts(t, 5)
	pebble := startAuthority(t, port+4, port)
	flags := slices.Clip(append(pebble.flags, "--store", pgtest.Start(t).NewDatabase()))
	first, second := startNode(t, port, flags...), startNode(t, port+2, flags...)
	first.Operator.Namespace("team")
	for _, name := range []string{"relay.example.com", "team.relay.example.com"} {
		if !await(t, second, name, pebble.roots).Equal(await(t, first, name, pebble.roots)) {
			t.Errorf("each node got its own certificate for %s", name)
		}
	}
}
