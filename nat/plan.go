package nat

import (
	"math/rand/v2"
	"net/netip"
)

// Method is how a direct path was found.
type Method string

// The methods. All but TCP carry QUIC.
const (
	TCP      Method = "tcp"      // one side can reach the other
	ICE      Method = "ice"      // ordinary checks between known addresses
	Window   Method = "window"   // a steady NAT tries a counting one's next ports
	Fan      Method = "fan"      // two counting NATs each send many sockets at one predicted port
	Birthday Method = "birthday" // a random NAT opens many ports and a steady one guesses
)

const (
	// firstWidth is the size of a window or fan, which tolerates one unrelated
	// flow fewer than that. It doubles with each round, up to maxWidth.
	firstWidth = 32
	maxWidth   = 128

	// Every guess hits one of the open ports 1 time in 252, so all of them miss
	// 3 times in 10,000.
	birthdaySockets = 256
	birthdayGuesses = 2048
)

// MethodFor returns how two kinds of NAT are crossed over UDP, and whether that
// is expected to work. Where it is not, ICE may still find a shared network or IPv6.
func MethodFor(a, b Kind) (method Method, expected bool) {
	if b.steady() {
		a, b = b, a
	}
	switch {
	case a.steady() && b.steady():
		return ICE, true
	case a.steady() && b == Counting:
		return Window, true
	case a.steady() && b == Random:
		return Birthday, true
	case a == Counting && b == Counting:
		return Fan, true
	default:
		return ICE, false
	}
}

// plan is one side's part in punching a hole.
type plan struct {
	method Method
	// targets are knocked at from the discovered socket, again and again.
	targets []netip.AddrPort
	// sockets are opened besides, and all knock at aim.
	sockets int
	aim     netip.AddrPort
	// guesses are knocked at from the discovered socket, once each.
	guesses []netip.AddrPort
}

func makePlan(own, peer Mapping, round int) plan {
	method, _ := MethodFor(own.Kind, peer.Kind)
	if own.Public.Addr().Is4() != peer.Public.Addr().Is4() {
		method = ICE
	}
	p := plan{method: method}
	width := min(firstWidth<<min(round, 8), maxWidth)
	switch {
	case method == Window && own.Kind == Counting:
		p.targets = []netip.AddrPort{peer.Public}
	case method == Window:
		for n := 1; n <= width; n++ {
			if addr, ok := peer.predict(n); ok {
				p.targets = append(p.targets, addr)
			}
		}
	case method == Fan:
		// One of each side's sockets gets the port that the other side aims at.
		if addr, ok := peer.predict(width); ok {
			p.sockets, p.aim = width, addr
		}
	case method == Birthday && own.Kind == Random:
		p.targets = []netip.AddrPort{peer.Public}
		p.sockets, p.aim = birthdaySockets, peer.Public
	case method == Birthday:
		p.targets = []netip.AddrPort{peer.Public} // opens a filter that goes by address alone
		p.guesses = guessPorts(peer.Public.Addr())
	}
	return p
}

func guessPorts(ip netip.Addr) []netip.AddrPort {
	guesses := make([]netip.AddrPort, 0, birthdayGuesses)
	taken := make(map[uint16]bool, birthdayGuesses)
	for len(guesses) < birthdayGuesses {
		if port := uint16(lowestPort + rand.N(65536-lowestPort)); !taken[port] {
			taken[port] = true
			guesses = append(guesses, netip.AddrPortFrom(ip, port))
		}
	}
	return guesses
}
