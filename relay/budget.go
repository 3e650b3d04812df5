package relay

import (
	"sync/atomic"

	"example.com/halfway/internal/socket"
)

const (
	// MaxStreams bounds the open streams of one Budget.
	MaxStreams = 16 << 10

	// initialCredit is what a stream may send before its reader has taken anything.
	initialCredit = 64 << 10
	maxCredit     = 16 << 20
	// nearCredit rides out the scheduling at both ends. On a short path more would only pile up.
	nearCredit = 4 << 20

	// Any stream may draw on the first openCredit of a budget. Beyond that it needs
	// a record of four times as little read, up to totalCredit. Stalled streams have
	// read only what their socket's buffer held, so they cannot starve a live one.
	openCredit  = 16 << 20
	totalCredit = 128 << 20

	// A head start is credit given before anything has been read, for an answer that would
	// otherwise spend round trips earning it. Half of openCredit stays for those who do.
	minHeadStart    = 512 << 10
	maxHeadStart    = 2 << 20
	headStartCredit = openCredit / 2
)

// Budget bounds the streams and the memory of all links that share it: those of
// one agent, or of one namespace on a node. The zero Budget is ready.
type Budget struct {
	pool    socket.Pool
	streams atomic.Int64
	credit  atomic.Int64 // granted beyond each stream's initialCredit
}

// Streams is the number that are open.
func (b *Budget) Streams() int { return int(b.streams.Load()) }

func (b *Budget) admit() bool {
	if b.streams.Add(1) > MaxStreams {
		b.streams.Add(-1)
		return false
	}
	return true
}

// draw grants up to want more credit to a stream that has read so much.
func (b *Budget) draw(want int, read int64) int {
	return b.take(want, min(openCredit+4*read, totalCredit), 2)
}

func (b *Budget) drawHeadStart(want int) int { return b.take(want, headStartCredit, 4) }

// take grants no more than one of so many shares of what is left below limit.
func (b *Budget) take(want int, limit, shares int64) int {
	for {
		used := b.credit.Load()
		granted := min(int64(want), (limit-used)/shares)
		if granted <= 0 {
			return 0
		}
		if b.credit.CompareAndSwap(used, used+granted) {
			return int(granted)
		}
	}
}
