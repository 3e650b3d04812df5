package oneway

import (
	"context"
	"encoding/binary"
	"net"
	"sync"
	"time"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
)

// lonePatience is how long Close waits when no listener at all has finished.
const lonePatience = 5 * Patience

// Lister returns an endpoint's listeners, and a channel that closes when they change.
type Lister func(ctx context.Context) (wire.Endpoint, <-chan struct{}, error)

// Sender sends to one endpoint. It is safe for concurrent use.
type Sender struct {
	path    names.Path
	remote  *agent.Remote
	release func()
	list    Lister
	account *Account
	pool    socket.Pool

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup // follow, and each feed
	turn    chan struct{}  // holds a token while a call is sending or listing
	moved   chan struct{}  // holds one token: a feed has made progress

	// Guarded by turn.
	stale, unwatched <-chan struct{} // stale says nothing once unwatched is closed
	unwatch          context.CancelFunc

	mu        sync.Mutex
	multicast bool
	feeds     map[string]*feed // by instance
	shared    *backlog         // of a one-way endpoint
	outdated  bool             // a feed has ended, and its listener may need another
	closing   bool
	finished  int // feeds that have delivered all, since closing
	dropped   int64
}

// NewSender returns a sender once the endpoint has been looked up. Without list it
// uses what the consumer has last heard.
func NewSender(ctx context.Context, consumer *agent.Consumer, path names.Path, account *Account, list Lister) (*Sender, error) {
	remote, release, err := consumer.Hold(path)
	if err != nil {
		return nil, err
	}
	if list == nil {
		list = remote.Endpoint
	}
	s := &Sender{
		path: path, remote: remote, release: release, list: list, account: account, unwatch: func() {},
		turn: make(chan struct{}, 1), moved: make(chan struct{}, 1), feeds: map[string]*feed{}, shared: newBacklog(account),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if err := s.relist(ctx); err != nil {
		s.stop()
		return nil, err
	}
	s.workers.Go(s.follow)
	return s, nil
}

// follow lets a draining listener go even while nothing is sent.
func (s *Sender) follow() {
	for s.takeTurn(s.ctx) == nil {
		if isClosed(s.stale) || isClosed(s.unwatched) {
			_ = s.relist(s.ctx) // the next Send reports it
		}
		stale, unwatched := s.stale, s.unwatched
		<-s.turn
		select {
		case <-stale:
		case <-unwatched:
		case <-s.ctx.Done():
		}
	}
}

func (s *Sender) takeTurn(ctx context.Context) error {
	if s.ctx.Err() != nil {
		return net.ErrClosed
	}
	select {
	case s.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// relist gives each listener a feed, and retires those of draining ones.
func (s *Sender) relist(ctx context.Context) error {
	s.unwatch()
	watching, unwatch := context.WithCancel(s.ctx)
	defer context.AfterFunc(ctx, unwatch)()
	endpoint, stale, err := s.list(watching)
	s.stale, s.unwatched, s.unwatch = stale, watching.Done(), unwatch
	if err == nil && len(endpoint.Listeners) > 0 && endpoint.Kind != wire.KindOneWay && endpoint.Kind != wire.KindMulticast {
		err = fault.New(fault.NotAllowed, "/%s is of kind %s and takes no messages; reach it with: halfway connect", s.path, endpoint.Kind)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outdated = err != nil || ctx.Err() != nil; err != nil || s.closing {
		return err
	}
	s.multicast = endpoint.Kind == wire.KindMulticast || s.multicast && endpoint.Kind == ""
	for _, f := range s.feeds {
		f.doubtful = true
	}
	for _, listener := range endpoint.Listeners {
		switch f := s.feeds[listener.Instance]; {
		case f != nil && listener.Draining:
			f.retire()
		case f != nil:
			f.doubtful = listener.Lost
		case !listener.Draining && !listener.Lost:
			s.startFeedLocked(listener.Instance)
		}
	}
	return nil
}

// Send queues messages, in order, for the listeners that are present.
func (s *Sender) Send(ctx context.Context, messages ...[]byte) error {
	var chunks []*chunk
	for len(messages) > 0 {
		count, size := 0, 0
		for ; count < len(messages) && (count == 0 || size+len(messages[count]) <= batchSize-binary.MaxVarintLen32); count++ {
			if len(messages[count]) > MaxMessage {
				return ErrTooLarge()
			}
			size += binary.MaxVarintLen32 + len(messages[count])
		}
		c := &chunk{encoded: make([]byte, 0, size), count: count}
		for _, body := range messages[:count] {
			c.encoded = appendMessage(c.encoded, body)
		}
		chunks, messages = append(chunks, c), messages[count:]
	}
	if s.account.held.Load() > maxHeld {
		return fault.New(fault.Busy, "%d MiB of one-way messages are waiting for slow listeners; try again later", maxHeld>>20)
	}
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	defer func() { <-s.turn }()
	for _, c := range chunks {
		if err := s.enqueue(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// Listening reports whether the sender has a stream to any listener.
func (s *Sender) Listening() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.feeds) > 0
}

// Dropped counts the messages that a listener missed, or may have: each once for
// each such listener.
func (s *Sender) Dropped() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dropped
}

func (s *Sender) dropLocked(count int) {
	s.dropped += int64(count)
	s.account.Dropped.Add(int64(count))
}

// Close waits until the listeners have taken what was sent, for as long as they
// make progress and ctx allows. What is left then counts as dropped.
func (s *Sender) Close(ctx context.Context) {
	defer s.stop()
	if s.takeTurn(ctx) != nil {
		return
	}
	s.mu.Lock()
	s.closing = true
	for _, f := range s.feeds {
		f.retire()
	}
	s.mu.Unlock()
	<-s.turn
	for {
		s.mu.Lock()
		patience, owed := lonePatience, len(s.shared.chunks) > 0 && len(s.feeds) > 0
		for _, f := range s.feeds {
			owed = owed || f.unconfirmed > 0 || len(f.backlog.chunks) > 0
		}
		if s.multicast && s.finished > 0 {
			patience = Patience
		}
		s.mu.Unlock()
		if !owed {
			return
		}
		select {
		case <-s.moved:
		case <-time.After(patience):
			return
		case <-ctx.Done():
			return
		}
	}
}

func (s *Sender) stop() {
	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	s.cancel()
	s.workers.Wait()
	s.release()
}
