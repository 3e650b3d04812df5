package agent

import (
	"context"
	"encoding/json"
	"net/netip"

	"example.com/halfway/internal/wire"
	"example.com/halfway/nat"
)

// locate returns the node of the current control channel.
func (u *upgrader) locate(ctx context.Context) (nat.Node, error) {
	c, err := u.session.await(ctx)
	if err != nil {
		return nat.Node{}, err
	}
	u.locating.Lock()
	defer u.locating.Unlock()
	if u.located == c {
		return u.node, nil
	}
	// Failing either of these leaves a Node that reveals less.
	reached, _ := netip.ParseAddrPort(c.ws.RemoteAddr().String())
	var access nat.STUNAccess
	_ = json.Unmarshal(c.welcome.Load().STUN, &access)

	u.located, u.node = c, nat.Node{Addr: reached.Addr()}
	if u.session.node.Proxy(c.address) == nil {
		u.node = nat.LocateNode(c.ctx, wire.HostOnly(c.address), reached.Addr(), access)
	}
	return u.node, nil
}
