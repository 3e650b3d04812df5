package relay

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wire"
)

// LinkID tells a consumer's links to one listener apart.
type LinkID [16]byte

// NewLinkID makes a fresh one.
func NewLinkID() (id LinkID) {
	_, _ = rand.Read(id[:]) // never fails
	return id
}

// Hello is the first thing each side sends on a carrier, the consumer first.
type Hello struct {
	Version uint8
	// Resume, from the consumer, says that the listener has known the link. From
	// the listener it says that the link goes on.
	Resume     bool
	Link       LinkID
	Generation uint64 // chosen by the consumer; older ones are discarded
	Received   uint64
	From       uint64 // from the listener: the offset at which its frames start
}

func (h Hello) encode() []byte {
	h.Version = wire.Version
	encoded, _ := binary.Append(nil, binary.BigEndian, h) // fixed size
	return encoded
}

func (c *Carrier) readHello() (hello Hello, err error) {
	if err = binary.Read(c.conn, binary.BigEndian, &hello); err == nil && hello.Version != wire.Version {
		err = fault.New(fault.NotAllowed, "the other agent speaks version %d of the link and this one %d; upgrade the older", hello.Version, wire.Version)
	}
	return hello, err
}

// ReadHello is the listener's first step on a carrier: the result says which link
// to Answer on. It closes the carrier on failure.
func (c *Carrier) ReadHello(ctx context.Context) (hello Hello, err error) {
	err = c.during(ctx, func() (err error) {
		if hello, err = c.readHello(); fault.CodeOf(err) == fault.NotAllowed {
			_, _ = c.conn.Write(Hello{}.encode()) // so that the consumer learns this version
		}
		return err
	})
	return hello, err
}

// Decline tells the consumer that its link is unknown here, and closes the carrier.
func (c *Carrier) Decline(ctx context.Context) {
	_ = c.during(ctx, func() error {
		if _, err := c.conn.Write(Hello{}.encode()); err != nil {
			return err
		}
		_, _ = c.conn.Read(make([]byte, 1)) // until the consumer has read it and closed
		return io.EOF
	})
}

// ErrDirectInUse is why Attach leaves a relayed carrier unused.
var ErrDirectInUse = errors.New("the link has a direct carrier")

// Attach moves the consumer's end of the link to c, which it takes over. The old
// carrier stays in use until the listener has answered on the new one.
func (l *Link) Attach(ctx context.Context, c *Carrier) error { return l.attach(ctx, c, false) }

// Retreat is Attach, but lets a relayed carrier replace a direct one.
func (l *Link) Retreat(ctx context.Context, c *Carrier) error { return l.attach(ctx, c, true) }

func (l *Link) attach(ctx context.Context, c *Carrier, mayDowngrade bool) error {
	return c.during(ctx, func() error {
		select {
		case l.attaching <- struct{}{}:
			defer func() { <-l.attaching }()
		case <-ctx.Done():
			return ctx.Err()
		}
		p := l.pipe
		p.mu.Lock()
		l.generation++
		hello := Hello{Resume: p.generation > 0, Link: l.id, Generation: l.generation, Received: p.received}
		downgrade := p.attached != nil && p.attached.route.Direct() && !c.route.Direct()
		p.mu.Unlock()
		if downgrade && !mayDowngrade {
			return ErrDirectInUse
		}
		if _, err := c.conn.Write(hello.encode()); err != nil {
			return err
		}
		answer, err := c.readHello()
		if err == nil && !answer.Resume {
			err = fault.New(fault.NoListener, "the listener no longer has this link")
		}
		if code := fault.CodeOf(err); code == fault.NoListener || code == fault.NotAllowed {
			p.close(err)
		}
		if err != nil {
			return err
		}
		return p.attach(c, hello.Generation, answer.Received, func(_, _ uint64) (uint64, []byte) { return answer.From, nil })
	})
}

// Attached waits for any Attach in progress, and reports whether there is a carrier.
// The listener drops the old one a moment before its answer arrives on the new.
func (l *Link) Attached(ctx context.Context) bool {
	select {
	case l.attaching <- struct{}{}:
		<-l.attaching
	case <-ctx.Done():
	}
	return l.Status().Route != RouteNone
}

// Answer moves the listener's end of the link to c, on which hello was read. It
// takes over c.
func (l *Link) Answer(c *Carrier, hello Hello) error {
	err := errProtocol("a hello for another link")
	if hello.Link == l.id {
		// The consumer sends from exactly what has been received here.
		err = l.pipe.attach(c, hello.Generation, hello.Received, func(received, from uint64) (uint64, []byte) {
			return received, Hello{Resume: true, Link: l.id, Generation: hello.Generation, Received: received, From: from}.encode()
		})
	}
	if err != nil {
		c.Close()
	}
	return err
}
