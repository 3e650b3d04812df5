package oneway

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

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
	taken := receipts{stream: stream}
	const readBuffer = 16 << 10
	in := bufio.NewReaderSize(stream, readBuffer)
	for {
		var batch []Message
		for len(batch) == 0 || atHand(in) {
			m, err := readMessage(in)
			if errors.Is(err, io.EOF) {
				taken.send()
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
			taken.add(count)
		case <-ctx.Done():
			stream.Reset(nil)
			return
		}
	}
}

// receiptDelay lets one write confirm many batches.
const receiptDelay = 50 * time.Millisecond

// receipts tells a sender how many messages have been taken.
type receipts struct {
	stream  *relay.Stream
	owed    atomic.Uint64
	sending sync.Mutex // so that the last is written before the stream closes
}

func (r *receipts) add(count int) {
	if r.owed.Add(uint64(count)) == uint64(count) {
		time.AfterFunc(receiptDelay, r.send)
	}
}

func (r *receipts) send() {
	r.sending.Lock()
	defer r.sending.Unlock()
	if owed := r.owed.Swap(0); owed > 0 {
		_, _ = r.stream.Write(binary.AppendUvarint(nil, owed)) // a sender that has gone needs no count
	}
}
