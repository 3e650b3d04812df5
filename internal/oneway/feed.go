package oneway

import (
	"bufio"
	"context"
	"encoding/binary"
	"sync"

	"example.com/halfway/internal/wait"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// feed is a sender's stream to one listener. The Sender's mutex guards its fields.
type feed struct {
	backlog *backlog
	retired chan struct{}

	link        *relay.Link // nil until the stream is open
	doubtful    bool        // the node has lost the listener
	retiring    bool
	unconfirmed int
}

// present is true of a listener that the node has lost only while its link is up.
func (f *feed) present() bool {
	return !f.retiring && (!f.doubtful || f.link != nil && f.link.Status().Route != relay.RouteNone)
}

func (f *feed) retire() {
	if !f.retiring {
		f.retiring = true
		close(f.retired)
	}
}

func (s *Sender) startFeedLocked(instance string) {
	f := &feed{backlog: s.shared, retired: make(chan struct{})}
	if s.multicast {
		f.backlog = newBacklog(s.account)
	}
	s.feeds[instance] = f
	s.workers.Go(func() {
		if stream, err := s.remote.OpenAt(s.ctx, instance, wire.StreamHeader{Purpose: purpose}); err == nil {
			s.run(f, stream)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.feeds, instance)
		lost := f.unconfirmed
		if f.backlog != s.shared || len(s.feeds) == 0 {
			lost += f.backlog.clear()
		}
		if s.dropLocked(lost); lost == 0 && s.closing {
			s.finished++
		}
		s.outdated = true
		s.shared.signal() // this feed may have had the token
		s.progress()
	})
}

func (s *Sender) progress() {
	wait.Nudge(s.moved)
}

// run writes to the stream until the feed has retired, or the stream has ended.
func (s *Sender) run(f *feed, stream *relay.Stream) {
	s.mu.Lock()
	f.link = stream.Link()
	s.mu.Unlock()
	defer stream.Close()
	defer context.AfterFunc(s.ctx, func() { stream.Reset(nil) })()
	ended := make(chan struct{})
	var confirming sync.WaitGroup
	defer confirming.Wait()
	confirming.Go(func() {
		defer close(ended)
		s.readConfirmations(f, stream)
	})

	var batch []*chunk
	for retired, due := f.retired, true; !isClosed(ended); {
		// What is written to a link that is down may never arrive, and another listener could take it.
		wake, status := f.backlog.wake, f.link.Status()
		if status.Route == relay.RouteNone {
			if wake = nil; due {
				f.backlog.signal()
			}
		} else if due {
			var skipped int
			var done bool
			if batch, skipped, done = s.next(f, batch[:0]); done {
				_ = stream.CloseWrite()
				return
			}
			if s.write(stream, skipped, batch) != nil {
				return
			}
			if clear(batch); retired == nil && len(batch) > 0 {
				continue
			}
		}
		due = true
		select {
		case <-wake:
		case <-retired:
			retired = nil
		case <-status.Changed:
		case <-ended:
		}
	}
}

// next takes a batch. done says that the feed has written all that it will.
func (s *Sender) next(f *feed, batch []*chunk) (_ []*chunk, skipped int, done bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.retiring && f.backlog == s.shared && s.surveyLocked().present {
		s.shared.signal()
		return batch, 0, true
	}
	if batch = f.backlog.take(batch); len(batch) == 0 {
		return batch, 0, f.retiring
	}
	for _, c := range batch {
		f.unconfirmed += c.count
	}
	skipped, f.backlog.skipped = f.backlog.skipped, 0
	s.progress()
	return batch, skipped, false
}

func (s *Sender) write(stream *relay.Stream, skipped int, batch []*chunk) (err error) {
	if skipped > 0 {
		_, _ = stream.Write(appendDropped(nil, skipped)) // the next write notices
	}
	switch len(batch) {
	case 0:
	case 1:
		_, err = stream.Write(batch[0].encoded)
	default:
		buffer := s.pool.Get(batchSize)
		defer s.pool.Put(buffer)
		joined := buffer.Bytes[:0]
		for _, c := range batch {
			joined = append(joined, c.encoded...)
		}
		_, err = stream.Write(joined)
	}
	return err
}

func (s *Sender) readConfirmations(f *feed, stream *relay.Stream) {
	const readBuffer = 256
	in := bufio.NewReaderSize(stream, readBuffer)
	for {
		count, err := binary.ReadUvarint(in)
		if err != nil {
			return
		}
		s.mu.Lock()
		f.unconfirmed -= int(min(count, uint64(f.unconfirmed)))
		s.mu.Unlock()
		s.progress()
	}
}
