package amqp

import (
	"math"
	"slices"
	"time"

	"example.com/halfway/internal/amqp/codec"
)

// Codes of a SASL outcome.
const (
	saslOK        = 0
	saslRefused   = 1
	saslTransient = 4
)

// handshake takes the connection through its headers, SASL and open.
func (c *Conn) handshake() error {
	header, err := c.readHeader()
	if header == headerSASL {
		if err := c.authenticate(); err != nil {
			return err
		}
		header, err = c.readHeader()
	}
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.out.header(headerAMQP)
	c.unlock()
	if header != headerAMQP {
		return Errorf(NotImplemented, "the peer asked for protocol %q, not AMQP 1.0", header)
	}
	return c.open()
}

func (c *Conn) readHeader() (string, error) {
	for len(c.in.data) < len(headerAMQP) {
		if err := c.fill(); err != nil {
			return "", err
		}
	}
	return string(c.in.take(len(headerAMQP))), nil
}

func (c *Conn) authenticate() error {
	c.mu.Lock()
	c.out.header(headerSASL)
	f := c.out.begin(0, typeSASLMechanisms)
	c.out.Symbols(c.server.Mechanisms)
	c.out.end(f)
	c.unlock()

	p, err := c.next(frameSASL)
	if err != nil {
		return err
	}
	fields := p.list.Items()
	mechanism, response, hostname := fields.Text(), fields.Typed(codec.Binary).Bytes(), fields.Text()
	var refusal *Error
	if p.descriptor != typeSASLInit || fields.Err() != nil || !slices.Contains(c.server.Mechanisms, mechanism) {
		refusal = Errorf(UnauthorizedAccess, "the peer did not choose one of the SASL mechanisms offered")
	} else {
		refusal = AsError(c.handler.Authenticate(mechanism, response, hostname), UnauthorizedAccess)
	}

	c.mu.Lock()
	defer c.unlock()
	f = c.out.begin(0, typeSASLOutcome)
	defer c.out.end(f)
	switch {
	case refusal == nil:
		c.out.Ubyte(saslOK)
		c.out.Null()
		return c.reason
	case refusal.Condition == UnauthorizedAccess:
		c.out.Ubyte(saslRefused)
	default:
		c.out.Ubyte(saslTransient)
	}
	c.out.Null()
	return refusal
}

func (c *Conn) open() error {
	p, err := c.next(frameAMQP)
	if err != nil {
		return err
	}
	fields := p.list.Items()
	fields.Skip(1)
	hostname, frameSize := fields.Text(), fields.Uint32Or(math.MaxUint32)
	fields.Skip(1)
	peerIdle := time.Duration(fields.Uint32Or(0)) * time.Millisecond

	// Even a refusal needs an open before its close. Here and in begin and
	// attach every field is written, because some clients index the last unchecked.
	c.mu.Lock()
	f := c.out.begin(0, typeOpen)
	c.out.String(c.server.ContainerID)
	c.out.Null()
	c.out.Uint(MaxFrameSize)
	c.out.Ushort(MaxLinks - 1)
	c.out.Uint(uint32(idleTimeout.Milliseconds() / 2))
	c.out.Nulls(5)
	c.out.end(f)
	c.opened, c.peerFrameSize = true, int(min(max(frameSize, minFrameSize), MaxFrameSize))
	c.startTicking(peerIdle)
	c.unlock()

	if p.descriptor != typeOpen {
		return Errorf(IllegalState, "the first frame is not an open")
	}
	if err := undecodable(fields.Err()); err != nil {
		return err
	}
	if err := c.handler.Open(hostname); err != nil {
		return AsError(err, NotAllowed)
	}
	return nil
}
