package listener

import (
	"context"
	"math"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/oneway"
	"example.com/halfway/internal/wire"
)

// Message is a one-way message.
type Message = oneway.Message

// Receiver takes the messages of a one-way or multicast endpoint: each at most
// once, and in its sender's order. Go on receiving during Shutdown, which waits for
// the messages that are on their way.
type Receiver struct {
	*Endpoint
	inbox   oneway.Inbox
	pending chan []Message // holds the rest of a batch, unless Receive has it
}

// OneWay registers at path for messages. If several listeners are Shared, each
// message reaches one of them. ctx is as for Listen.
func OneWay(ctx context.Context, c credentials.Credentials, path string, options ...Option) (*Receiver, error) {
	return receiveAt(ctx, c, path, wire.KindOneWay, newSettings(options))
}

// Multicast is OneWay for an endpoint at which each message reaches all listeners.
func Multicast(ctx context.Context, c credentials.Credentials, path string, options ...Option) (*Receiver, error) {
	s := newSettings(options)
	Shared()(s)
	return receiveAt(ctx, c, path, wire.KindMulticast, s)
}

func receiveAt(ctx context.Context, c credentials.Credentials, path string, kind wire.Kind, s *settings) (_ *Receiver, err error) {
	r := &Receiver{inbox: make(oneway.Inbox), pending: make(chan []Message, 1)}
	r.pending <- nil
	if r.Endpoint, err = register(ctx, c, path, kind, s, r.inbox.Serve); err != nil {
		return nil, err
	}
	return r, nil
}

// Receive waits for a message. Once the endpoint is done, it fails with Err.
func (r *Receiver) Receive(ctx context.Context) (Message, error) {
	batch, err := r.receive(ctx, 1)
	if err != nil {
		return Message{}, err
	}
	return batch[0], nil
}

// ReceiveBatch is Receive for all the messages that are at hand.
func (r *Receiver) ReceiveBatch(ctx context.Context) ([]Message, error) {
	return r.receive(ctx, math.MaxInt)
}

func (r *Receiver) receive(ctx context.Context, limit int) ([]Message, error) {
	var batch []Message
	select {
	case batch = <-r.pending:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { r.pending <- batch }()
	if len(batch) == 0 {
		select {
		case batch = <-r.inbox:
		case <-r.Done():
			return nil, r.Err()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	count := min(limit, len(batch))
	taken := batch[:count:count]
	batch = batch[count:]
	return taken, nil
}
