package client

import (
	"context"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/oneway"
)

// MaxMessage is the size of the largest one-way message.
const MaxMessage = oneway.MaxMessage

// ErrTooLarge is for errors.Is: a message is larger than MaxMessage.
const ErrTooLarge = fault.TooLarge

// Sender sends to a one-way or multicast endpoint. It is safe for concurrent use.
type Sender struct{ sender *oneway.Sender }

// Sender returns once the node has accepted the key for path, even if no listener
// is there yet. ctx bounds only that wait. Close the Sender before the Client.
func (c *Client) Sender(ctx context.Context, path string) (*Sender, error) {
	name, err := names.Parse(path)
	if err != nil {
		return nil, err
	}
	sender, err := oneway.NewSender(ctx, c.consumer, name, new(oneway.Account), nil)
	if err != nil {
		return nil, err
	}
	return &Sender{sender}, nil
}

// Send copies the messages and queues them, in order: for one listener of a one-way
// endpoint, or for all those of a multicast endpoint. It fails with ErrNoListener if
// there is none. It waits while the listeners catch up, but not long for one that
// has stopped or is slower than the rest, which loses its oldest messages instead.
func (s *Sender) Send(ctx context.Context, messages ...[]byte) error {
	return s.sender.Send(ctx, messages...)
}

// Close waits until the listeners have taken what was sent, for as long as they make
// progress and ctx allows.
func (s *Sender) Close(ctx context.Context) { s.sender.Close(ctx) }

// Dropped counts the messages that a listener missed or did not confirm, once for
// each such listener. If it is 0 after Close, all have arrived.
func (s *Sender) Dropped() int64 { return s.sender.Dropped() }
