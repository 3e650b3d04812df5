package nat

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func remoteNode() Node { return Node{Addr: netip.MustParseAddr("192.0.2.10")} }

const greedyOffer = `{"tcpPort":4000,"udpPort":4001,"mapping":{"kind":"cone","public":"169.254.0.1:4001"},
	"hosts":["127.0.0.1","::ffff:127.0.0.1","169.254.0.1","224.0.0.1","255.255.255.255","fe80::1","10.0.0.1","2001:db8::1"]}`

func TestOnlyAllowedAddressesAreTried(t *testing.T) {
	for _, test := range []struct {
		node Node
		want string
	}{
		{remoteNode(), `["10.0.0.1:4001","[2001:db8::1]:4001"]`},
		{Node{Addr: loopback()}, `["127.0.0.1:4001","[::ffff:127.0.0.1]:4001"]`},
	} {
		theirs := must(readOffer(newSignalReader(strings.NewReader(greedyOffer)), test.node))
		if got := string(must(json.Marshal(theirs.udpCandidates()))); got != test.want {
			t.Errorf("with a node at %v: tries %s, want %s", test.node.Addr, got, test.want)
		}
	}
}

func TestLikeliestHostsAreOffered(t *testing.T) {
	var all []netip.Addr
	for i := range byte(40) {
		all = append(all, netip.AddrFrom4([4]byte{172, 17, i, 1}))
	}
	inUse, global := netip.MustParseAddr("192.168.1.2"), netip.MustParseAddr("2001:db8::1")
	if got := pickHosts(append(all, global, inUse), inUse); len(got) != maxHosts || got[0] != inUse || got[1] != global {
		t.Errorf("offers %v", got)
	}
}

func TestAnotherVersionIsRefusedByName(t *testing.T) {
	if _, err := readOpening(newSignalReader(strings.NewReader(`{"version":2}`))); err == nil || !strings.Contains(err.Error(), "protocol 2") {
		t.Errorf("got %v", err)
	}
}

// Whatever a peer signals, probing stays bounded and off forbidden addresses and ports.
func FuzzSignalling(f *testing.F) {
	f.Add([]byte(`{"version":1}` + greedyOffer))
	f.Add([]byte(`{"version":1,"round":99}{"tcpPort":4000,"udpPort":4001,"mapping":{"kind":"counting","public":"203.0.113.2:80","last":1030,"step":-3}}`))
	f.Add([]byte(`{"version":1}{"tcpPort":4000,"udpPort":4001,"mapping":{"kind":"random","public":"203.0.113.2:53"}}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		signals := newSignalReader(bytes.NewReader(input))
		opened, err := readOpening(signals)
		if err != nil {
			return
		}
		theirs, err := readOffer(signals, remoteNode())
		if err != nil {
			return
		}
		for _, kind := range []Kind{Cone, Counting, Random} {
			p := makePlan(Mapping{kind, public(6000), 6003, 1}, theirs.Mapping, opened.Round)
			targets := slices.Concat(theirs.tcpCandidates(), theirs.udpCandidates(), p.targets, p.guesses)
			if p.sockets > 0 {
				targets = append(targets, p.aim)
			}
			if p.sockets > birthdaySockets || len(targets) > birthdayGuesses+2*maxHosts+3 {
				t.Fatalf("%d sockets and %d targets", p.sockets, len(targets))
			}
			for _, to := range targets {
				if !remoteNode().allows(to.Addr()) || to.Port() < lowestPort {
					t.Fatalf("would probe %v", to)
				}
			}
		}
	})
}
