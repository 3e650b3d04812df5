package nat

import (
	"context"
	"crypto/hmac"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"
)

// maxUnproven bounds the accepted connections that have yet to prove themselves.
// The oldest makes way, so that idle strangers cannot keep the peer out.
const maxUnproven = 2 * maxHosts

// connectTCP tries both directions until ctx ends, and passes each connection
// that is proved to be the peer's to found.
func (a *attempt) connectTCP(ctx context.Context, found func(*Path)) {
	prove := func(ctx context.Context, conn *net.TCPConn, exchange func(net.Conn) error) {
		restore := interruptOn(ctx, conn.SetDeadline)
		err := exchange(conn)
		restore()
		if err != nil {
			_ = conn.Close()
			return
		}
		found(&Path{Conn: conn, Method: TCP, losses: func() lossCount { return tcpLosses(conn) }})
	}
	for _, addr := range a.theirs.tcpCandidates() {
		a.workers.Go(func() {
			var dialer net.Dialer
			if conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, addr); err == nil {
				prove(ctx, conn, a.call)
			}
		})
	}
	a.workers.Go(func() {
		defer interruptOn(ctx, a.tcp.SetDeadline)()
		var recent [maxUnproven]context.CancelFunc
		for i := 0; ; i = (i + 1) % maxUnproven {
			conn, err := a.tcp.AcceptTCP()
			if err != nil {
				return
			}
			if recent[i] != nil {
				recent[i]()
			}
			var turn context.Context
			turn, recent[i] = context.WithTimeout(ctx, 5*time.Second)
			a.workers.Go(func() { prove(turn, conn, a.answer) })
		}
	})
}

// call and answer trade tokens. The caller goes first, so a stranger who
// connects is sent nothing.
func (a *attempt) call(conn net.Conn) error {
	if _, err := conn.Write(a.theirs.token("tcp call")); err != nil {
		return err
	}
	return expectToken(conn, a.ours.token("tcp answer"))
}

func (a *attempt) answer(conn net.Conn) error {
	if err := expectToken(conn, a.ours.token("tcp call")); err != nil {
		return err
	}
	_, err := conn.Write(a.theirs.token("tcp answer"))
	return err
}

func expectToken(r io.Reader, want []byte) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil {
		return err
	}
	if !hmac.Equal(got, want) {
		return errors.New("not the peer")
	}
	return nil
}
