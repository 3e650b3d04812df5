package nat

import (
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"net"
	"net/netip"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func loopback() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startNode serves STUN on loopback.
func startNode(t *testing.T) Node {
	server := must(ListenSTUN(loopback(), [2]uint16{}, []byte("the node's secret")))
	t.Cleanup(server.Close)
	return Node{Addr: loopback(), STUN: server.Access()}
}

func listenUDP(t *testing.T) *net.UDPConn {
	socket := must(Node{Addr: loopback()}.listenUDP())
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func listenTCP(t *testing.T) *net.TCPListener {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: loopback().AsSlice()}))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// connPair returns the two ends of a TCP connection.
func connPair(t *testing.T) (near, far net.Conn) {
	listener := listenTCP(t)
	defer listener.Close()
	near, far = must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())
	t.Cleanup(func() { closeAll([]net.Conn{near, far}) })
	return near, far
}

func newIdentity() tls.Certificate {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	return tls.Certificate{Certificate: [][]byte{must(x509.CreateCertificate(nil, template, template, public, private))}, PrivateKey: private}
}

func pinned(own, peer tls.Certificate) *tls.Config {
	return &tls.Config{
		Certificates:       []tls.Certificate{own},
		ClientAuth:         tls.RequireAnyClientCert,
		InsecureSkipVerify: true, //nolint:gosec // the pin below is the check
		VerifyConnection: func(state tls.ConnectionState) error {
			if !bytes.Equal(state.PeerCertificates[0].Raw, peer.Certificate[0]) {
				return errors.New("not the pinned key")
			}
			return nil
		},
	}
}
