package doctor

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/wire"
	"example.com/halfway/nat"
)

const stunPatience = 2 * time.Second

func (e *examination) udp(ctx context.Context) Check {
	if e.proxied {
		return warning("not used behind a proxy", "if this network passes TCP and UDP to the node, add the node to NO_PROXY")
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	access, err := dial.Call[nat.STUNAccess](ctx, e.node, http.MethodGet, wire.APIPrefix+"stun", nil)
	if err != nil {
		return failed(err, "")
	}
	if access.Ports[0] == 0 {
		return warning("the node serves no STUN", "see the node's log for why")
	}
	if e.mapping, err = nat.Discover(ctx, nat.LocateNode(ctx, e.host(), e.reached, access), stunPatience); err != nil {
		return failed(err, "let this program open UDP sockets, or pass --no-direct to agents")
	}
	ports := fmt.Sprintf("UDP ports %d and %d", access.Ports[0], access.Ports[1])
	remedy := fmt.Sprintf("let %s through the node's firewall and this network's, under the same numbers", ports)
	switch e.mapping.Kind {
	case nat.Blocked:
		return warning("no answer from the node's "+ports, remedy)
	case nat.Unknown:
		return warning("an answer from only one of the node's "+ports, remedy)
	default:
		return ok(fmt.Sprintf("the node's %s answer, and see this machine as %s", ports, e.mapping.Public.Addr()))
	}
}

const keepPorts = "set the router to keep one port per socket, which may be called endpoint-independent mapping, static port or persistent NAT"

func (e *examination) natKind(context.Context) Check {
	switch e.mapping.Kind {
	case nat.Open:
		return ok("none")
	case nat.Cone:
		return ok("cone: one port for each socket")
	case nat.Counting:
		return ok(fmt.Sprintf("counting: a new port for each destination, in steps of %d", e.mapping.Step))
	case nat.Random:
		return warning("random: an unpredictable port for each destination", keepPorts)
	default:
		return skipped("it takes both UDP ports to tell")
	}
}

func (e *examination) direct(context.Context) Check {
	const (
		byTCP   = "peers on this network, or with a public address"
		relayed = "; other links work through the node"
	)
	crosses := func(peer nat.Kind) bool {
		_, expected := nat.MethodFor(e.mapping.Kind, peer)
		return expected
	}
	switch {
	case e.reached.IsLoopback() && e.proxied:
		return warning("chance low: only peers on this machine, since the proxy is on it"+relayed, "add the node to NO_PROXY if it can be reached without")
	case e.reached.IsLoopback():
		return ok("peers on this machine; others use the node, which is on it too")
	case e.mapping.Kind == nat.Unknown:
		return warning("chance unknown: it depends on the NAT", "see udp")
	case crosses(nat.Random):
		return ok("chance high: peers behind any kind of NAT that passes UDP")
	case crosses(nat.Counting):
		return ok("chance good: peers behind any kind of NAT that passes UDP, except a random one")
	case crosses(nat.Cone):
		return warning("chance fair: peers behind a cone NAT or none"+relayed, keepPorts+", or use IPv6 at both ends")
	default:
		return warning("chance low: only "+byTCP+relayed, "see udp")
	}
}
