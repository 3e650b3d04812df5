package datagram

import (
	"testing"

	"example.com/halfway/internal/testbed/assert"
)

func TestWhatMayWait(t *testing.T) {
	var backlog Backlog
	// fill returns how many KiB a new flow takes, with their framing.
	fill := func() (kib int) {
		q := NewQueue(&backlog)
		for dropped := backlog.Dropped(); backlog.Dropped() == dropped; kib++ {
			q.Push(make([]byte, 1<<10-lengthSize))
		}
		return kib - 1
	}
	for range 32 {
		assert.Equal(t, "a flow's room", fill(), 1<<10)
	}
	for range 32 << 10 / 4 {
		assert.Equal(t, "its room once half of all is taken", fill(), 4)
	}
	fill()
	assert.Equal(t, "its room once all is", fill(), 0)
}
