package datagram

import (
	"bytes"
	"slices"
	"testing"
)

func FuzzSplitter(f *testing.F) {
	f.Add(appendFrame(appendFrame(appendFrame(nil, []byte("hello")), nil), make([]byte, 300)), uint8(0))
	f.Add([]byte{0, 0, 0, 1, 'a', 0xff}, uint8(2))
	f.Fuzz(func(t *testing.T, stream []byte, piece uint8) {
		var framed []byte
		s := splitter{deliver: func(datagram []byte) { framed = appendFrame(framed, datagram) }}
		for part := range slices.Chunk(stream, 1+int(piece)) {
			_, _ = s.Write(part)
		}
		if !bytes.Equal(append(framed, s.partial...), stream) || len(s.partial) >= frameSize(s.partial) {
			t.Errorf("%x was split into %x and %x", stream, framed, s.partial)
		}
	})
}

func TestAFullQueueDropsWholeDatagrams(t *testing.T) {
	var backlog Backlog
	const size, sent = 1000, 2000
	q := NewQueue(&backlog)
	for range sent {
		q.Push(make([]byte, size))
	}
	q.Close()
	arrived := 0
	_ = q.Drain(&splitter{deliver: func(datagram []byte) {
		if arrived++; len(datagram) != size {
			t.Errorf("a datagram of %d bytes", len(datagram))
		}
	}})
	if arrived != MaxQueued/(size+lengthSize) || backlog.Dropped() != int64(sent-arrived) || backlog.bytes.Load() != 0 {
		t.Errorf("%d arrived, %d were dropped, and %d bytes are left", arrived, backlog.Dropped(), backlog.bytes.Load())
	}
}

func TestStalledFlowsLeaveRoomForOthers(t *testing.T) {
	var backlog Backlog
	datagram := make([]byte, MaxSize)
	for range 100 {
		for q, i := NewQueue(&backlog), 0; i < 20; i++ {
			q.Push(datagram)
		}
	}
	before := backlog.Dropped()
	if NewQueue(&backlog).Push(make([]byte, 1400)); backlog.Dropped() != before || backlog.bytes.Load() > MaxBacklog {
		t.Errorf("with %d bytes waiting, %d of a fresh flow's were dropped", backlog.bytes.Load(), backlog.Dropped()-before)
	}
}
