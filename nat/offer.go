package nat

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
)

// The signalling of one attempt, a JSON value each:
//
//	dialler  -> acceptor  opening
//	dialler <-> acceptor  offer, each as soon as its discovery ends
//
// The dialler closes the channel when it gives up.
const (
	protocolVersion = 1
	maxSignalling   = 4096 // bytes that one side may send
)

type opening struct {
	Version int `json:"version"`
	// Round counts the failures before this attempt; probing widens with it.
	Round int `json:"round"`
}

// offer is all that an agent tells its peer about where it is.
type offer struct {
	// Busy stands in for an offer when the acceptor has too many attempts under way.
	Busy    bool         `json:"busy,omitzero"`
	Secret  string       `json:"secret"`
	Hosts   []netip.Addr `json:"hosts"`
	TCPPort uint16       `json:"tcpPort"`
	UDPPort uint16       `json:"udpPort"`
	Mapping Mapping      `json:"mapping"`
}

const tokenSize = 16

// token proves to the maker of o, for one purpose, that a packet is from the
// one peer who was shown o.
func (o offer) token(purpose string) []byte {
	mac := hmac.New(sha256.New, []byte(o.Secret))
	mac.Write([]byte(purpose))
	return mac.Sum(nil)[:tokenSize]
}

func (o offer) iceUser() string     { return hex.EncodeToString(o.token("ice user")[:4]) }
func (o offer) icePassword() string { return hex.EncodeToString(o.token("ice password")) }

// hostsAt returns the offered interface addresses with port.
func (o offer) hostsAt(port uint16) []netip.AddrPort {
	var addrs []netip.AddrPort
	for _, ip := range o.Hosts {
		addrs = append(addrs, netip.AddrPortFrom(ip, port))
	}
	return addrs
}

// tcpCandidates include the public address, which reaches a host behind a
// one-to-one NAT, as cloud machines are.
func (o offer) tcpCandidates() []netip.AddrPort {
	return withCandidate(o.hostsAt(o.TCPPort), netip.AddrPortFrom(o.Mapping.Public.Addr(), o.TCPPort))
}

func (o offer) udpCandidates() []netip.AddrPort {
	return withCandidate(o.hostsAt(o.UDPPort), o.Mapping.Public)
}

func withCandidate(addrs []netip.AddrPort, extra netip.AddrPort) []netip.AddrPort {
	if !extra.IsValid() || slices.Contains(addrs, extra) {
		return addrs
	}
	return append(addrs, extra)
}

func newSignalReader(r io.Reader) *json.Decoder {
	return json.NewDecoder(io.LimitReader(r, maxSignalling))
}

func readOpening(signals *json.Decoder) (opening, error) {
	var o opening
	if err := signals.Decode(&o); err != nil {
		return o, fmt.Errorf("read the peer's opening: %w", err)
	}
	if o.Version != protocolVersion || o.Round < 0 {
		return o, fmt.Errorf("the peer goes direct by protocol %d and this agent by %d; upgrade the older", o.Version, protocolVersion)
	}
	return o, nil
}

// readOffer reads the peer's offer and strikes out what node's agent must not send to.
func readOffer(signals *json.Decoder, node Node) (offer, error) {
	var o offer
	if err := signals.Decode(&o); err != nil {
		return o, fmt.Errorf("read the peer's offer: %w", err)
	}
	if o.Busy {
		return o, ErrBusy
	}
	if len(o.Hosts) > maxHosts || min(o.TCPPort, o.UDPPort) < lowestPort || o.Mapping.Step > maxStep || o.Mapping.Step < -maxStep {
		return o, errors.New("the peer's offer is out of bounds")
	}
	o.Hosts = slices.DeleteFunc(o.Hosts, func(ip netip.Addr) bool { return !node.allows(ip) })
	switch public := o.Mapping.Public; {
	case !node.allows(public.Addr()):
		o.Mapping = Mapping{Kind: Blocked}
	case public.Port() < lowestPort && o.Mapping.Kind.steady():
		o.Mapping = Mapping{Kind: Blocked}
	case public.Port() < lowestPort:
		o.Mapping.Public = netip.AddrPortFrom(public.Addr(), lowestPort) // only the address matters
	}
	return o, nil
}
