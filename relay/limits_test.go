package relay

import (
	"errors"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"
)

func TestALinkWithAllItsStreamsEndsAtOnce(t *testing.T) {
	p := connectedPair(t)
	var reading, ended sync.WaitGroup
	for range MaxStreams {
		_, far := p.open()
		reading.Add(1)
		ended.Go(func() {
			reading.Done()
			if _, err := far.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("a reader got %v", err)
			}
		})
	}
	reading.Wait()
	began := time.Now()
	p.listener.Abort(net.ErrClosed)
	// It takes milliseconds, and minutes if the readers spin.
	if ended.Wait(); time.Since(began) > 20*time.Second {
		t.Errorf("it took %s", time.Since(began))
	}
}
