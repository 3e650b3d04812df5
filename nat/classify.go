package nat

import (
	"net/netip"
	"slices"
)

// Kind says how a NAT picks the public port of a new UDP flow.
type Kind string

// The kinds of NAT.
const (
	Blocked  Kind = "blocked"  // no STUN reply came
	Unknown  Kind = "unknown"  // too few replies came to tell
	Open     Kind = "open"     // no translation, though there may be a firewall
	Cone     Kind = "cone"     // one port per socket, whatever the destination
	Counting Kind = "counting" // a new port per destination, a fixed step from the last
	Random   Kind = "random"   // a new port per destination, unpredictable
)

// steady reports whether a peer can expect packets from the port that STUN saw.
func (k Kind) steady() bool { return k == Open || k == Cone || k == Unknown }

// Mapping is what discovery learned of a NAT.
type Mapping struct {
	Kind Kind `json:"kind"`
	// Public is the socket's address as the node saw it.
	Public netip.AddrPort `json:"public,omitzero"`
	// Last is the latest port that a counting NAT gave out, and Step, which may
	// be negative, the distance to the next.
	Last uint16 `json:"last,omitzero"`
	Step int    `json:"step,omitzero"`
}

// predict returns the address of a counting NAT's nth next flow, from 1.
func (m Mapping) predict(n int) (netip.AddrPort, bool) {
	port := int(m.Last) + n*m.Step
	return netip.AddrPortFrom(m.Public.Addr(), uint16(port)), port >= lowestPort && port <= 65535
}

const (
	maxStep = 64
	// maxSpread is how far apart a counting NAT's samples may lie, other
	// people's flows between them included.
	maxSpread = 512
)

// samples are the addresses seen by the two STUN ports for one socket, then by
// both for a second socket, in the order asked. Unanswered ones are zero.
type samples [4]netip.AddrPort

// classify judges a NAT by its samples; isOwn tells the first socket's own addresses.
func classify(seen samples, isOwn func(netip.AddrPort) bool) Mapping {
	first, second := seen[0], seen[1]
	switch {
	case !first.IsValid() && !second.IsValid():
		return Mapping{Kind: Blocked}
	case !first.IsValid():
		return Mapping{Kind: Unknown, Public: second}
	case !second.IsValid():
		return Mapping{Kind: Unknown, Public: first}
	case first == second && isOwn(first):
		return Mapping{Kind: Open, Public: first}
	case first == second:
		return Mapping{Kind: Cone, Public: first}
	}

	var ports []int
	for _, addr := range seen {
		if addr.Addr() == first.Addr() {
			ports = append(ports, int(addr.Port()))
		}
	}
	lowest, highest, step := slices.Min(ports), slices.Max(ports), 0
	for _, port := range ports {
		step = gcd(step, port-lowest) // unrelated flows leave gaps of whole steps
	}
	switch {
	case second.Addr() != first.Addr() || step > maxStep || highest-lowest > maxSpread:
		return Mapping{Kind: Random, Public: first}
	case ports[0] > ports[len(ports)-1]:
		return Mapping{Kind: Counting, Public: first, Last: uint16(lowest), Step: -step}
	default:
		return Mapping{Kind: Counting, Public: first, Last: uint16(highest), Step: step}
	}
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
