package relay

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wire"
)

// ErrDraining is returned by Open once the listener has asked for no new streams.
var ErrDraining = errors.New("the listener is draining")

// maxUnanswered is how many streams may be on their way to the listener.
const maxUnanswered = 1024

// Link is one end of the connection between a consumer and a listener. The
// consumer's end opens streams and attaches carriers; the listener's answers.
type Link struct {
	id       LinkID
	consumer bool
	budget   *Budget
	local    net.Addr
	remote   net.Addr
	pipe     *pipe
	session  *yamux.Session

	attaching  chan struct{} // held by Attach
	generation uint64        // Attach only
	opening    chan struct{} // held by Open
	unanswered chan struct{} // a token for each Open that the listener has not yet acknowledged
	pending    atomic.Pointer[Stream]
	turn       chan struct{} // held by the stream whose large write is next

	sent, received atomic.Int64 // payload
	sinceTidy      atomic.Int64 // a time.Duration
	peerHeld       atomic.Bool

	ended   chan struct{}
	workers sync.WaitGroup

	mu       sync.Mutex
	streams  map[uint32]*Stream // until both sides have closed
	payloads int                // streams that their user has not finished with
	draining bool               // the listener has asked
	drained  bool               // the consumer has agreed
	settled  chan struct{}      // closed and replaced when payloads reaches 0 or drained is set
	err      error
}

// Config describes one end of a link.
type Config struct {
	ID     LinkID
	Budget *Budget
	// Local and Remote are the addresses that streams report.
	Local, Remote net.Addr
}

// NewConsumer returns the consumer's end of a link, with no carrier yet.
func NewConsumer(config Config) *Link {
	l := newLink(config, true)
	l.session, _ = yamux.Client(&muxConn{link: l}, muxConfig()) // fails only on a bad configuration
	return l
}

// NewListener returns the listener's end of a link, with no carrier yet. serve
// runs in a goroutine of its own for each stream, which it then owns.
func NewListener(config Config, serve func(*Stream)) *Link {
	l := newLink(config, false)
	l.session, _ = yamux.Server(&muxConn{link: l}, muxConfig())
	l.workers.Go(func() { l.accept(serve) })
	return l
}

func newLink(config Config, consumer bool) *Link {
	l := &Link{
		id: config.ID, consumer: consumer, budget: config.Budget, local: config.Local, remote: config.Remote,
		attaching: make(chan struct{}, 1), opening: make(chan struct{}, 1), turn: make(chan struct{}, 1),
		unanswered: make(chan struct{}, maxUnanswered),
		ended:      make(chan struct{}), streams: map[uint32]*Stream{}, settled: make(chan struct{}),
	}
	l.pipe = newPipe(&config.Budget.pool, l.fail, l.tick)
	return l
}

// muxConfig turns off all that the link does better. Its timeouts and keepalives
// would end a session that is only waiting for a carrier, and its one fixed window
// is either too small for a long path or too large for a thousand streams.
func muxConfig() *yamux.Config {
	const never = 100 * 365 * 24 * time.Hour
	return &yamux.Config{
		AcceptBacklog: maxUnanswered, MaxStreamWindowSize: 1 << 30,
		KeepAliveInterval: never, ConnectionWriteTimeout: never, LogOutput: io.Discard,
	}
}

// Open starts a stream without waiting for the listener. See Stream.Confirmed.
func (l *Link) Open(ctx context.Context, header wire.StreamHeader) (_ *Stream, err error) {
	header.Version = wire.Version
	encoded, err := json.Marshal(header)
	if err != nil {
		return nil, err
	}
	// yamux would wait for this too, but heedless of ctx.
	select {
	case l.unanswered <- struct{}{}:
	case <-l.ended:
		return nil, l.Err()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() {
		if err != nil {
			l.openAnswered()
		}
	}()
	// One at a time, so that the mux knows which stream yamux's next SYN is.
	select {
	case l.opening <- struct{}{}:
		defer func() { <-l.opening }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	l.mu.Lock()
	draining, err := l.draining, l.err
	l.mu.Unlock()
	switch {
	case err != nil:
		return nil, err
	case draining:
		return nil, ErrDraining
	}
	s := newStream(l, header)
	if !s.admit() {
		return nil, errTooManyStreams()
	}
	s.opener = encoded
	l.pending.Store(s)
	muxed, err := l.session.OpenStream()
	if err != nil {
		// That includes running out of ids, after which only a new link will do.
		l.pipe.close(fault.New(fault.Unavailable, "the link has ended: %w", err))
		s.Reset(nil)
		return nil, l.Err()
	}
	s.bind(muxed)
	return s, nil
}

func (l *Link) openAnswered() {
	select {
	case <-l.unanswered:
	default:
	}
}

func errTooManyStreams() error {
	return fault.New(fault.Busy, "there are %d open connections already; close some, or add listeners with --shared", MaxStreams)
}

func (l *Link) accept(serve func(*Stream)) {
	for {
		muxed, err := l.session.AcceptStream()
		if err != nil {
			return
		}
		s := l.stream(muxed.StreamID())
		if s == nil {
			continue // the link has ended
		}
		if s.bind(muxed) {
			go serve(s)
		}
	}
}

func (l *Link) stream(id uint32) *Stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.streams[id]
}

func (l *Link) openStreams() []*Stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.streams))
}

func (l *Link) countPayload(change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.payloads += change; l.payloads == 0 {
		l.settleLocked()
	}
}

func (l *Link) settleLocked() {
	close(l.settled)
	l.settled = make(chan struct{})
}

// fail resets every stream, since the pipe has ended.
func (l *Link) fail(cause error) {
	l.mu.Lock()
	streams := l.streams
	l.streams, l.err = nil, cause
	l.mu.Unlock()
	for _, s := range streams {
		s.abort(cause, true)
	}
	close(l.ended)
}

// tick returns what quiet streams hold, and reports whether any is open.
func (l *Link) tick(elapsed time.Duration) (busy bool) {
	const tidyInterval = 5 * time.Second
	if time.Duration(l.sinceTidy.Add(int64(elapsed))) >= tidyInterval {
		l.sinceTidy.Store(0)
		for _, s := range l.openStreams() {
			s.tidy()
		}
	}
	return l.Status().Streams > 0
}

// Drain, on the listener's end, asks the consumer to open no more streams. Those
// that are on their way are still served.
func (l *Link) Drain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.draining {
		l.draining = true
		l.signal(signalDrain, 0, nil)
	}
}

// Idle waits until no stream is open and, after a Drain, none is on its way.
func (l *Link) Idle(ctx context.Context) error {
	for {
		status := l.Status()
		l.mu.Lock()
		idle, settled := l.payloads == 0 && (l.draining == l.drained || status.Route == RouteNone), l.settled
		l.mu.Unlock()
		if idle {
			return nil
		}
		select {
		case <-settled:
		case <-status.Changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// TellHeldBack tells the other end that lost packets hold this one back.
func (l *Link) TellHeldBack() { l.signal(signalHeld, 0, nil) }

// PeerHeldBack reports whether the other end has told of that since the last call.
func (l *Link) PeerHeldBack() bool { return l.peerHeld.Swap(false) }

// Budget is the one that the link shares with others.
func (l *Link) Budget() *Budget { return l.budget }

// Flush waits until the other end has all that was written.
func (l *Link) Flush(ctx context.Context) error { return l.pipe.flush(ctx) }

// Detach drops a relayed carrier. The link waits for another.
func (l *Link) Detach() {
	l.pipe.mu.Lock()
	defer l.pipe.mu.Unlock()
	if a := l.pipe.attached; a != nil && !a.route.Direct() {
		l.pipe.detachLocked(a)
	}
}

// Abort ends the link and resets its streams, without waiting. A fault among the
// causes is told to the other end.
func (l *Link) Abort(cause error) { l.pipe.close(cause) }

// Close is Abort, and waits until the link's goroutines have ended.
func (l *Link) Close(cause error) {
	l.Abort(cause)
	<-l.session.CloseChan() // closing it sooner would make its blocked readers spin
	_ = l.session.Close()
	l.workers.Wait()
	l.pipe.workers.Wait()
	<-l.ended
}

// Done is closed when the link has ended.
func (l *Link) Done() <-chan struct{} { return l.ended }

// Err says why the link has ended, or is nil.
func (l *Link) Err() error {
	l.pipe.mu.Lock()
	defer l.pipe.mu.Unlock()
	return l.pipe.err
}

// Status is a link at one moment.
type Status struct {
	Route Route
	// RoundTrip is the lowest of the last few seconds, or 0 before the first.
	RoundTrip      time.Duration
	Streams        int
	Draining       bool
	Sent, Received int64 // payload bytes
	Saturated      bool  // a writer waits for the path
	// Changed is closed when the carrier is replaced or lost, or the link ends.
	Changed <-chan struct{}
}

// Status reports on the link.
func (l *Link) Status() Status {
	status := Status{Sent: l.sent.Load(), Received: l.received.Load()}
	l.mu.Lock()
	status.Streams, status.Draining = l.payloads, l.draining
	l.mu.Unlock()
	p := l.pipe
	p.mu.Lock()
	defer p.mu.Unlock()
	if status.Changed = p.changed; p.attached != nil && p.err == nil {
		status.Route, status.RoundTrip = p.attached.route, p.attached.flight.delay()
		status.Saturated = p.room != nil
	}
	return status
}
