package nat

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/pion/stun"
)

// junk is what a stranger might send to a UDP port.
func junk() [][]byte {
	quicInitial := append([]byte{0xc0, 0, 0, 0, 1, 8, 1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 0x44, 0xa0}, make([]byte, 1200)...)
	otherVersion := append([]byte{0xc0, 0x1a, 0x2a, 0x3a, 0x4a}, quicInitial[5:]...)
	signed := bindingRequest([]byte("a guess")).Raw
	return [][]byte{
		{}, {0}, make([]byte, tokenSize), bytes.Repeat([]byte{0x40}, 1400), bytes.Repeat([]byte{0xff}, 60000),
		quicInitial, otherVersion, signed, signed[:30],
		stun.MustBuild(stun.TransactionID, stun.BindingRequest).Raw,
		stun.MustBuild(stun.TransactionID, stun.BindingRequest, stun.RawAttribute{Type: stun.AttrMessageIntegrity}).Raw,
		stun.MustBuild(stun.TransactionID, stun.BindingSuccess, stun.RawAttribute{Type: stun.AttrXORMappedAddress}).Raw,
	}
}

func TestSTUNAnswersOnlySignedRequests(t *testing.T) {
	node, client := startNode(t), listenUDP(t)
	for _, port := range node.STUN.Ports {
		server := netip.AddrPortFrom(node.Addr, port)
		request := bindingRequest(node.STUN.Secret)
		for _, packet := range append(junk(), request.Raw) {
			must(client.WriteToUDPAddrPort(packet, server))
		}
		// The server works in order, so an answer to junk would come first.
		reply := make([]byte, maxDatagram)
		_ = client.SetReadDeadline(time.Now().Add(30 * time.Second))
		id, seen, ok := parseBindingReply(reply[:must(client.Read(reply))])
		if want := addrPortOf(client.LocalAddr()); !ok || id != request.TransactionID || seen != want {
			t.Errorf("first reply: valid %v, for %x, says %v; want %x and %v", ok, id, seen, request.TransactionID, want)
		}
	}
}

func TestSTUNRepliesFromTheAddressAsked(t *testing.T) {
	server := must(ListenSTUN(netip.Addr{}, [2]uint16{}, []byte("secret")))
	defer server.Close()
	client, asked := listenUDP(t), netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), server.Access().Ports[0])
	must(client.WriteToUDPAddrPort(bindingRequest([]byte("secret")).Raw, asked))
	_ = client.SetReadDeadline(time.Now().Add(30 * time.Second))
	if _, from, err := client.ReadFromUDPAddrPort(make([]byte, maxDatagram)); from != asked {
		t.Errorf("reply from %v (%v), want %v", from, err, asked)
	}
}

func TestDiscover(t *testing.T) {
	node, silent := startNode(t), addrPortOf(listenUDP(t).LocalAddr()).Port()
	onePort, wrongSecret := node, node
	onePort.STUN.Ports[1] = silent
	wrongSecret.STUN.Secret = []byte("stale")
	for want, node := range map[Kind]Node{Open: node, Unknown: onePort, Blocked: wrongSecret} {
		t.Run(string(want), func(t *testing.T) {
			t.Parallel()
			if got := must(Discover(t.Context(), node, 2*time.Second)); got.Kind != want || got.Public.IsValid() == (want == Blocked) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func FuzzSTUN(f *testing.F) {
	secret, from := []byte("secret"), netip.MustParseAddrPort("[2001:db8::1]:4000")
	request := bindingRequest(secret).Raw
	for _, packet := range append(junk(), request, answerBinding(request, from, secret)) {
		f.Add(packet[:min(len(packet), maxDatagram)])
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		packet = bytes.Clone(packet)
		parseBindingReply(packet)
		reply := answerBinding(packet, from, secret)
		if len(reply) > len(packet) {
			t.Errorf("%d bytes answered with %d", len(packet), len(reply))
		}
		if _, seen, _ := parseBindingReply(reply); reply != nil && seen != from {
			t.Errorf("the reply says %v", seen)
		}
	})
}
