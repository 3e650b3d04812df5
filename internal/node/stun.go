package node

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/gate"
	"example.com/halfway/nat"
)

// stunTable holds one secret for the whole cluster, since a balancer may send an
// agent's UDP to another node than its control channel.
const stunTable directory.Table[string] = "stun/"

// wireSTUN serves STUN on the first listening port's number and the next.
func (n *Node) wireSTUN(ctx context.Context) error {
	err := n.directory.Update(ctx, func(tx *directory.Tx) error {
		if stunTable.Get(&tx.State, "") == nil {
			stunTable.Put(tx, "", rand.Text())
		}
		return nil
	})
	if err != nil {
		return err
	}
	access := n.listenSTUN([]byte(*stunTable.Get(n.directory.State(), "")))
	encoded, err := json.Marshal(access)
	n.relay.stun = func() json.RawMessage { return encoded }
	n.routes.api.Handle("GET /$api/stun", gate.Handler(func(w http.ResponseWriter, _ *http.Request, call *gate.Call) error {
		if call.Refusal != nil {
			return call.Refusal
		}
		return gate.WriteJSON(w, http.StatusOK, access)
	}))
	return err
}

// listenSTUN never stops a node from starting: without it links are relayed.
func (n *Node) listenSTUN(secret []byte) nat.STUNAccess {
	address := addressOf(n.listeners[0]).AddrPort()
	ip, usual := address.Addr().Unmap(), [2]uint16{address.Port(), address.Port() + 1}
	server, err := nat.ListenSTUN(ip, usual, secret)
	if err != nil {
		taken := err
		if server, err = nat.ListenSTUN(ip, [2]uint16{}, secret); err != nil {
			n.log.Warn("cannot serve STUN, so few links will go direct", "error", err)
			return nat.STUNAccess{}
		}
		n.log.Warn("STUN is on other UDP ports than usual; free the usual ones, or let these through any firewall",
			"usual", usual, "ports", server.Access().Ports, "error", taken)
	}
	n.onClose(server.Close)
	return server.Access()
}
