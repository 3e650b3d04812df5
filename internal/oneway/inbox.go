package oneway

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// Inbox is a listener's end. It holds nothing: a sender's messages wait in its
// stream until they are taken.
type Inbox chan []Message

// Serve is an agent.Handler. It offers the messages at hand as one batch.
func (inbox Inbox) Serve(ctx context.Context, stream *relay.Stream, peer wire.Peer) {
	if stream.Header().Purpose != purpose {
		stream.Reset(fault.New(fault.NotAllowed, "/%s takes one-way messages, not connections; use: halfway send", stream.LocalAddr()))
		return
	}
	stream.Confirm()
	const readBuffer = 16 << 10
	in := bufio.NewReaderSize(stream, readBuffer)
	for {
		var batch []Message
		for len(batch) == 0 || atHand(in) {
			m, err := readMessage(in)
			if errors.Is(err, io.EOF) {
				_ = stream.Close()
				return
			} else if err != nil {
				stream.Reset(err)
				return
			}
			m.Key = peer.Key
			batch = append(batch, m)
		}
		count := len(batch)
		select {
		case inbox <- batch:
			_, _ = stream.Write(binary.AppendUvarint(nil, uint64(count))) // a sender that has gone needs no count
		case <-ctx.Done():
			stream.Reset(nil)
			return
		}
	}
}
