package nat

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
)

// intercepted shows each offer that is sent to edit first.
type intercepted struct {
	net.Conn
	edit func(*offer)
}

func (c intercepted) Write(p []byte) (int, error) {
	var o offer
	if json.Unmarshal(p, &o) != nil || o.Secret == "" {
		return c.Conn.Write(p)
	}
	c.edit(&o)
	return len(p), json.NewEncoder(c.Conn).Encode(o)
}

// newPeers returns the two sides of an attempt on loopback.
func newPeers(t *testing.T, node Node, edit func(*offer)) (dialler, acceptor Peer) {
	near, far := connPair(t)
	a, b := newIdentity(), newIdentity()
	relayRTT := func() time.Duration { return 300 * time.Millisecond } // generous, as the limits follow from it
	return Peer{intercepted{near, edit}, node, pinned(a, b), relayRTT}, Peer{intercepted{far, edit}, node, pinned(b, a), relayRTT}
}

// withoutTCP points offers at a port that never answers.
func withoutTCP(t *testing.T) func(*offer) {
	port := addrPortOf(listenTCP(t).Addr()).Port()
	return func(o *offer) { o.TCPPort = port }
}

func traverse(ctx context.Context, from, to *Traverser, dialler, acceptor Peer) (near, far *Path, err error) {
	var acceptErr error
	var accepting sync.WaitGroup
	accepting.Go(func() { far, acceptErr = to.Accept(ctx, acceptor) })
	near, err = from.Dial(ctx, dialler, 0)
	accepting.Wait()
	return near, far, errors.Join(err, acceptErr)
}

func connect(t *testing.T, dialler, acceptor Peer) (near, far *Path) {
	near, far, err := traverse(t.Context(), NewTraverser(), NewTraverser(), dialler, acceptor)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { closeAll([]net.Conn{near.Conn, far.Conn}) })
	return near, far
}

func checkCarries(t *testing.T, from, to *Path, size int) {
	t.Helper()
	sent, got := make([]byte, size), make([]byte, size)
	_, _ = rand.Read(sent)
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() { _, _ = from.Conn.Write(sent) })
	if _, err := io.ReadFull(to.Conn, got); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("the bytes did not arrive as sent: %v", err)
	}
}

func TestTCPIsPreferredAndOnlyLoopbackOffered(t *testing.T) {
	dialler, acceptor := newPeers(t, startNode(t), func(o *offer) {
		if len(o.Hosts) != 1 || o.Hosts[0] != loopback() || o.Mapping.Public.Addr() != loopback() {
			t.Errorf("offered %v and %v", o.Hosts, o.Mapping.Public)
		}
	})
	near, far := connect(t, dialler, acceptor)
	for _, path := range []*Path{near, far} {
		if _, raw := path.Conn.(*net.TCPConn); !raw || path.Method != TCP {
			t.Errorf("got a %T by %s", path.Conn, path.Method)
		}
	}
	checkCarries(t, near, far, 1<<20)
	checkCarries(t, far, near, 1<<20)
}

func TestTCPNeedsNoSTUN(t *testing.T) {
	dialler, acceptor := newPeers(t, Node{Addr: loopback()}, func(*offer) {})
	if near, _ := connect(t, dialler, acceptor); near.Method != TCP {
		t.Errorf("connected by %s", near.Method)
	}
}

func TestQUICKeepsOffloadAndReleasesItsSocket(t *testing.T) {
	dialler, acceptor := newPeers(t, startNode(t), withoutTCP(t))
	near, far := connect(t, dialler, acceptor)
	checkCarries(t, near, far, 8<<20)
	checkCarries(t, far, near, 8<<20)
	for _, path := range []*Path{near, far} {
		if state := path.Conn.(*quicConn).conn.ConnectionState(); path.Method != ICE || !state.GSO {
			t.Errorf("by %s, with GSO %v", path.Method, state.GSO)
		}
	}

	_ = near.Conn.Close()
	if _, err := far.Conn.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the peer reads %v after a close", err)
	}
	if _, err := near.Conn.(*quicConn).transport.Conn.WriteTo([]byte{0}, far.Conn.LocalAddr()); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the socket is still open: %v", err)
	}
}

func TestQUICAdmitsOnlyThePinnedKey(t *testing.T) {
	t.Parallel()
	dialler, acceptor := newPeers(t, startNode(t), withoutTCP(t))
	dialler.TLS.Certificates[0] = newIdentity()
	if near, far, _ := traverse(t.Context(), NewTraverser(), NewTraverser(), dialler, acceptor); near != nil || far != nil {
		t.Errorf("another key got %v and %v", near, far)
	}
}

// stranger sends to a direct socket what it can without the offer's secret.
type stranger struct {
	t      *testing.T
	socket *net.UDPConn
}

func (s stranger) pester(port uint16) {
	to := netip.AddrPortFrom(loopback(), port)
	for _, packet := range junk() {
		must(s.socket.WriteToUDPAddrPort(packet, to))
	}
	if _, err := s.read(); !errors.Is(err, os.ErrDeadlineExceeded) {
		s.t.Errorf("junk was answered (%v)", err)
	}
}

func (s stranger) read() (int, error) {
	_ = s.socket.SetReadDeadline(time.Now().Add(200 * time.Millisecond))
	return s.socket.Read(make([]byte, 2048))
}

func TestStrangersGetNothing(t *testing.T) {
	t.Parallel()
	outsider, hideTCP := stranger{t, listenUDP(t)}, withoutTCP(t)
	dialler, acceptor := newPeers(t, startNode(t), hideTCP)

	// The acceptor listens for TCP and QUIC while its offer is held up here.
	var pestering sync.WaitGroup
	acceptor.Signal = heldUp(t, acceptor.Signal.(intercepted).Conn, &pestering, func(o *offer) {
		outsider.pester(o.UDPPort)
		checkHandshakeIsIgnored(t, o.UDPPort)
		caller := must(net.Dial("tcp", netip.AddrPortFrom(loopback(), o.TCPPort).String()))
		defer caller.Close()
		must(caller.Write(make([]byte, tokenSize)))
		if reply, _ := io.ReadAll(caller); len(reply) > 0 {
			t.Errorf("a TCP stranger was sent %x", reply)
		}
		hideTCP(o)
	})
	near, far := connect(t, dialler, acceptor)
	pestering.Wait()

	for _, path := range []*Path{near, far} {
		outsider.pester(addrPortOf(path.Conn.LocalAddr()).Port())
	}
	checkCarries(t, near, far, 1<<20)
}

// heldUp lets the writer go on while meanwhile looks at its offer.
func heldUp(t *testing.T, conn net.Conn, running *sync.WaitGroup, meanwhile func(*offer)) net.Conn {
	from, to := io.Pipe()
	running.Go(func() {
		var o offer
		if err := json.NewDecoder(from).Decode(&o); err != nil {
			t.Error(err)
		}
		meanwhile(&o)
		_ = json.NewEncoder(conn).Encode(o)
	})
	return redirected{conn, to}
}

type redirected struct {
	net.Conn
	to io.Writer
}

func (c redirected) Write(p []byte) (int, error) { return c.to.Write(p) }

func checkHandshakeIsIgnored(t *testing.T, port uint16) {
	transport := &quic.Transport{Conn: listenUDP(t)}
	defer transport.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	config := pinned(newIdentity(), newIdentity())
	config.NextProtos = []string{alpn}
	if _, err := transport.Dial(ctx, net.UDPAddrFromAddrPort(netip.AddrPortFrom(loopback(), port)), config, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a stranger's handshake was answered: %v", err)
	}
}

func TestAFullAcceptorSaysBusy(t *testing.T) {
	t.Parallel()
	full := NewTraverser()
	full.attempts.TryAcquire(maxAttempts)
	dialler, acceptor := newPeers(t, startNode(t), func(*offer) {})
	var accepting sync.WaitGroup
	defer accepting.Wait()
	accepting.Go(func() { _, _ = full.Accept(t.Context(), acceptor) })
	if _, err := NewTraverser().Dial(t.Context(), dialler, 0); !errors.Is(err, ErrBusy) {
		t.Errorf("got %v", err)
	}
}

func TestManyLinksUpgradeAndLeaveNoSocket(t *testing.T) {
	node, from, to := startNode(t), NewTraverser(), NewTraverser()
	descriptors := func() int { return len(must(os.ReadDir("/proc/self/fd"))) }
	before := descriptors()
	var links sync.WaitGroup
	for range 10 * maxAttempts {
		dialler, acceptor := newPeers(t, node, func(*offer) {})
		links.Go(func() {
			near, far, err := traverse(t.Context(), from, to, dialler, acceptor)
			if err != nil {
				t.Error(err)
				return
			}
			checkCarries(t, near, far, 100)
			closeAll([]net.Conn{near.Conn, far.Conn})
		})
	}
	links.Wait()
	if after := descriptors(); after > before {
		t.Errorf("%d descriptors are left open", after-before)
	}
}
