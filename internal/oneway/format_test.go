package oneway

import (
	"bufio"
	"bytes"
	"testing"
)

func FuzzReadMessage(f *testing.F) {
	f.Add(appendMessage(appendDropped(appendMessage(nil, []byte("one")), 300), nil))
	f.Fuzz(func(t *testing.T, input []byte) {
		for in := bufio.NewReader(bytes.NewReader(input)); ; {
			promised := atHand(in)
			m, err := readMessage(in)
			if err != nil {
				if promised {
					t.Errorf("a message was at hand, and then: %v", err)
				}
				return
			}
			again, err := readMessage(bufio.NewReader(bytes.NewReader(appendMessage(nil, m.Body))))
			if err != nil || !bytes.Equal(again.Body, m.Body) || m.Dropped < 0 {
				t.Errorf("%+v came back as %+v, %v", m, again, err)
			}
		}
	})
}

func TestBacklogsShareChunksAndDropTheOldest(t *testing.T) {
	var account Account
	slow, quick := newBacklog(&account), newBacklog(&account)
	const pushed = 10
	dropped := 0
	for i := range pushed {
		c := &chunk{encoded: bytes.Repeat([]byte{byte(i)}, MaxBacklog/4), count: 1}
		dropped += slow.push(c) + quick.push(c)
		quick.take(nil)
	}
	if oldest := int(slow.chunks[0].encoded[0]); dropped != pushed-4 || oldest != dropped || slow.skipped != dropped || account.held.Load() != int64(slow.weight) {
		t.Errorf("dropped %d, told of %d, kept from %d on, holding %d", dropped, slow.skipped, oldest, account.held.Load())
	}
	if left := slow.clear(); left != 4 || account.held.Load() != 0 {
		t.Errorf("cleared %d, holding %d", left, account.held.Load())
	}
}
