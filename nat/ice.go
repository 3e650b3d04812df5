package nat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"time"

	"github.com/pion/ice/v2"
	"github.com/pion/logging"
	"github.com/pion/stun"
	"github.com/pion/transport/v2/stdnet"
)

const (
	// maxChecks is how many times ICE tries an address that stays silent.
	maxChecks = 48
	// eagerChecks go to a silent address; then only one in that many.
	eagerChecks = 6
)

// checker runs ICE on one socket that something else reads. To pion it is a
// UDPMux with a local candidate for each address family.
type checker struct {
	agent        *ice.Agent
	ours, theirs offer
	v4, v6       *checkConn
}

// newChecker prepares to check socket against the peer's candidates.
func (a *attempt) newChecker(ctx context.Context, socket *net.UDPConn, candidates []netip.AddrPort) (*checker, error) {
	c := &checker{
		ours: a.ours, theirs: a.theirs,
		v4: newCheckConn(ctx, socket), v6: newCheckConn(ctx, socket),
	}
	var err error
	c.agent, err = ice.NewAgent(&ice.AgentConfig{
		LocalUfrag:       a.ours.iceUser(),
		LocalPwd:         a.ours.icePassword(),
		NetworkTypes:     []ice.NetworkType{ice.NetworkTypeUDP4, ice.NetworkTypeUDP6},
		CandidateTypes:   []ice.CandidateType{ice.CandidateTypeHost},
		UDPMux:           c,
		Net:              &stdnet.Net{}, // has no interfaces, so pion opens no socket of its own
		MulticastDNSMode: ice.MulticastDNSModeDisabled,
		LoggerFactory:    &logging.DefaultLoggerFactory{Writer: io.Discard},

		CheckInterval: new(max(25*time.Millisecond, a.rtt/4)),
		// pion never again checks a pair that has used these up, even when a late peer
		// is heard on it. So checkConn does the counting.
		MaxBindingRequests: new(uint16(math.MaxUint16)),
		// The trial judges the path, so there is no better pair to wait for.
		PrflxAcceptanceMinWait: new(time.Duration(0)),
	})
	if err != nil {
		return nil, fmt.Errorf("start ICE: %w", err)
	}
	err = errors.Join(c.agent.OnCandidate(func(ice.Candidate) {}), c.agent.GatherCandidates())
	for _, addr := range candidates {
		err = errors.Join(err, c.addCandidate(addr))
	}
	if err != nil {
		c.stop()
		return nil, fmt.Errorf("start ICE: %w", err)
	}
	return c, nil
}

func (c *checker) addCandidate(addr netip.AddrPort) error {
	candidate, err := ice.NewCandidateHost(&ice.CandidateHostConfig{
		Network: "udp", Address: addr.Addr().String(), Port: int(addr.Port()), Component: ice.ComponentRTP,
	})
	if err != nil {
		return err
	}
	return c.agent.AddRemoteCandidate(candidate)
}

// nominate runs the controlling side and returns the peer's address in the pair it selects.
func (c *checker) nominate(ctx context.Context) (netip.AddrPort, error) {
	if _, err := c.agent.Dial(ctx, c.theirs.iceUser(), c.theirs.icePassword()); err != nil {
		return netip.AddrPort{}, errNoHole
	}
	pair, err := c.agent.GetSelectedCandidatePair()
	if err != nil || pair == nil {
		return netip.AddrPort{}, errNoHole
	}
	ip, err := netip.ParseAddr(pair.Remote.Address())
	return netip.AddrPortFrom(ip, uint16(pair.Remote.Port())), err
}

// follow runs the controlled side. Its outcome is of no interest, since the
// peer's QUIC handshake says that a pair was selected, and often sooner.
func (c *checker) follow(ctx context.Context) {
	_, _ = c.agent.Accept(ctx, c.theirs.iceUser(), c.theirs.icePassword())
}

func (c *checker) stop() {
	_ = c.agent.GracefulClose()
	_ = c.Close()
}

// take reports whether packet is the peer's check or its answer to one, and
// passes it on if so. pion never sees a stranger's bytes.
func (c *checker) take(packet []byte, from netip.AddrPort) bool {
	if !stun.IsMessage(packet) {
		return false
	}
	_, request := decodeSigned(packet, stun.BindingRequest, []byte(c.ours.icePassword()))
	_, answer := decodeSigned(packet, stun.BindingSuccess, []byte(c.theirs.icePassword()))
	if !request && !answer {
		return false
	}
	select {
	case c.connFor(from.Addr()).inbox <- datagram{bytes.Clone(packet), from}:
	default: // checks are repeated
	}
	return true
}

func (c *checker) connFor(ip netip.Addr) *checkConn {
	if ip.Is4() {
		return c.v4
	}
	return c.v6
}

// GetListenAddresses implements ice.UDPMux. The addresses never leave this agent.
func (c *checker) GetListenAddresses() []net.Addr {
	port := int(c.ours.UDPPort)
	return []net.Addr{&net.UDPAddr{IP: net.IPv4zero, Port: port}, &net.UDPAddr{IP: net.IPv6unspecified, Port: port}}
}

// GetConn implements ice.UDPMux.
func (c *checker) GetConn(_ string, addr net.Addr) (net.PacketConn, error) {
	return c.connFor(addrPortOf(addr).Addr()), nil
}

// RemoveConnByUfrag implements ice.UDPMux.
func (c *checker) RemoveConnByUfrag(string) {}

// Close implements ice.UDPMux. It leaves the socket open.
func (c *checker) Close() error { return errors.Join(c.v4.Close(), c.v6.Close()) }
