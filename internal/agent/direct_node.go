package agent

import (
	"context"
	"encoding/json"
	"net/netip"
	"time"

	"example.com/halfway/internal/wire"
	"example.com/halfway/nat"
)

// checkChannel has the control channel redialled unless it answers within
// patience. Falling back needs it, and what ended a path, such as a move to another
// network, has often ended it too; its heartbeat would take 20 s to tell.
func (u *upgrader) checkChannel(patience time.Duration) {
	if !u.checking.TryLock() {
		return
	}
	defer u.checking.Unlock()
	u.session.mu.Lock()
	c := u.session.channel
	u.session.mu.Unlock()
	if c != nil {
		defer time.AfterFunc(patience, func() { c.cancel(c.lost(context.DeadlineExceeded)) }).Stop()
		_, _ = c.request(c.ctx, wire.Message{Type: "ping"}) // any reply will do
	}
}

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
