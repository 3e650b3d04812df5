package wire

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"net"
)

// A ticket is the first thing an agent sends on a spliced carrier:
//
//	TicketMagic (4) | the issuing node's id (8) | secret (16)
//
// The node answers with TicketAccepted or TicketRefused, and from then on only
// passes bytes. The magic's first byte starts no HTTP, TLS or AMQP connection.
const (
	TicketMagic    = "\xf7HW\x01"
	TicketAccepted = "\xf7HWY"
	TicketRefused  = "\xf7HWN"

	// NodeIDLength is the length of the text that identifies a running node.
	NodeIDLength = 8
)

// Ticket buys one side of one pipe through a node. The magic is not part of it.
type Ticket [NodeIDLength + 16]byte

// NewTicket makes a ticket that names node as its issuer.
func NewTicket(node string) (t Ticket) {
	copy(t[:NodeIDLength], node)
	_, _ = rand.Read(t[NodeIDLength:]) // never fails
	return t
}

// Node returns the id of the node that issued t.
func (t Ticket) Node() string { return string(t[:NodeIDLength]) }

// MarshalText implements encoding.TextMarshaler.
func (t Ticket) MarshalText() ([]byte, error) {
	return base64.RawURLEncoding.AppendEncode(nil, t[:]), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Ticket) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.AppendDecode(nil, text)
	if err != nil || len(raw) != len(t) {
		return errors.New("malformed ticket")
	}
	*t = Ticket(raw)
	return nil
}

// ErrTicketRefused is a node's answer to a ticket that is unknown, used or expired.
var ErrTicketRefused = errors.New("the node refused the ticket")

// Present shows t on a new connection to a node, which it closes on failure.
func (t Ticket) Present(ctx context.Context, conn net.Conn) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	answer := make([]byte, len(TicketAccepted))
	_, err := conn.Write(append([]byte(TicketMagic), t[:]...))
	if err == nil {
		_, err = io.ReadFull(conn, answer)
	}
	switch {
	case !stop():
		return ctx.Err()
	case string(answer) == TicketAccepted:
		return nil
	case string(answer) == TicketRefused:
		err = ErrTicketRefused
	case err == nil:
		err = errors.New("something that is not a node answered the ticket")
	}
	_ = conn.Close()
	return err
}
