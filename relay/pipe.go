package relay

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wait"
)

const (
	// ResumePeriod is how long a link waits for a carrier before it resets its streams.
	ResumePeriod = 60 * time.Second

	// maxBacklog stops a peer that provokes frames and never acknowledges them.
	maxBacklog = 3 * maxFlight
	// heldFrames is how many bytes sendSoon lets gather.
	heldFrames = 1 << 10
	// closeGrace is how long a closing pipe waits for the peer to take the news.
	closeGrace = time.Second
)

var errStaleCarrier = errors.New("a newer carrier has been attached")

// pipe delivers frames once and in order across any number of carriers.
//
// send never blocks and receive waits only for the carrier, so neither direction
// can hold up the other. Streams apply the window, before they send.
type pipe struct {
	pool   *socket.Pool
	failed func(error) // called once, when the pipe ends
	tick   func(time.Duration) (busy bool)

	workers sync.WaitGroup // each attachment's writer and watchdog
	frame   *socket.Buffer // receive only: what it last returned

	mu         sync.Mutex
	attached   *attachment   // nil between carriers
	changed    chan struct{} // closed and replaced when attached or err changes
	generation uint64
	expiry     *time.Timer // runs between carriers
	sent       replay
	acked      uint64
	room       chan struct{} // closed when acked moves; nil while nobody waits
	received   uint64
	lastWriter chan struct{} // closed when the latest attachment's writer has returned
	overrun    bool
	err        error
}

// attachment is a carrier in use. Its fields are guarded by the pipe's mutex.
type attachment struct {
	*Carrier
	wake    chan struct{} // holds one token for the writer
	gone    chan struct{}
	stopped chan struct{}         // the writer has returned
	heard   atomic.Bool           // cleared by the watchdog
	header  [frameHeaderSize]byte // receive only

	flight     flight
	readOffset uint64
	handed     uint64 // to the writer
	written    uint64 // by it; later segments may be in use
	probedAt   uint64
	probeDue   bool
	lossyDue   bool
	ackDue     bool
	ackFor     uint64
}

func (a *attachment) nudge() { wait.Nudge(a.wake) }

func newPipe(pool *socket.Pool, failed func(error), tick func(time.Duration) bool) *pipe {
	p := &pipe{pool: pool, failed: failed, tick: tick, changed: make(chan struct{}), sent: replay{pool: pool}}
	p.expiry = time.AfterFunc(ResumePeriod, func() {
		p.close(fault.New(fault.Unavailable, "the link to the other agent was down for %s", ResumePeriod))
	})
	return p
}

func (p *pipe) announceLocked() {
	close(p.changed)
	p.changed = make(chan struct{})
	p.announceRoomLocked()
}

func (p *pipe) announceRoomLocked() {
	if p.room != nil {
		close(p.room)
		p.room = nil
	}
}

// attach replaces the carrier. The peer has received up to peerHas. offsets is told
// where both directions stand, which then holds still, and says where the peer's
// frames will start. greeting, if any, is sent before the first frame.
func (p *pipe) attach(c *Carrier, generation, peerHas uint64, offsets func(received, from uint64) (peerFrom uint64, greeting []byte)) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.err != nil:
		return p.err
	case generation <= p.generation:
		return errStaleCarrier
	case peerHas > p.sent.end:
		return errProtocol("an offset past what was sent")
	}
	p.generation = generation
	if p.attached != nil {
		p.detachLocked(p.attached)
	}
	p.acked = max(p.acked, peerHas)
	peerFrom, greeting := offsets(p.received, p.acked)
	if peerFrom > p.received {
		return errProtocol("an offset past what was received")
	}
	a := &attachment{
		Carrier: c, wake: make(chan struct{}, 1), gone: make(chan struct{}), stopped: make(chan struct{}),
		flight: flight{window: initialFlight, sampled: progress{p.acked, time.Now()}}, readOffset: peerFrom, handed: p.acked, probedAt: p.acked, probeDue: true,
	}
	before := p.lastWriter
	p.attached, p.lastWriter = a, a.stopped
	p.expiry.Stop()
	p.announceLocked()
	p.workers.Go(func() { p.write(a, before, greeting) })
	p.workers.Go(func() { p.watch(a) })
	return nil
}

func (p *pipe) detach(a *attachment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.attached == a && a != nil {
		p.detachLocked(a)
	}
}

func (p *pipe) detachLocked(a *attachment) {
	close(a.gone) // the watchdog closes the carrier
	if p.attached = nil; p.err == nil {
		p.expiry.Reset(ResumePeriod)
	}
	p.announceLocked()
}

// close ends the pipe at once, and tells the peer why if it can.
func (p *pipe) close(cause error) {
	p.mu.Lock()
	if p.err != nil {
		p.mu.Unlock()
		return
	}
	p.err = cause
	p.expiry.Stop()
	if a := p.attached; a != nil {
		a.nudge()
		p.expiry = time.AfterFunc(closeGrace, func() { p.detach(a) })
	}
	p.announceLocked()
	p.mu.Unlock()
	p.failed(cause)
}

// send queues one numbered frame.
func (p *pipe) send(t frameType, head, body []byte) { p.queue(t, head, body, 0) }

// sendSoon is send for a frame that nobody waits for. It leaves with the next one,
// with enough of its like, or at the watchdog's tick.
func (p *pipe) sendSoon(t frameType, frame []byte) { p.queue(t, frame, nil, heldFrames) }

// queue wakes the writer if at least hold bytes are waiting for it.
func (p *pipe) queue(t frameType, head, body []byte, hold uint64) {
	p.mu.Lock()
	if p.err == nil {
		p.sent.append(t, head, body)
	}
	a, overrun := p.attached, p.err == nil && p.sent.end-p.acked > maxBacklog && !p.overrun
	p.overrun = p.overrun || overrun
	due := a != nil && p.sent.end-a.handed >= hold
	p.mu.Unlock()
	if due {
		a.nudge()
	}
	if overrun {
		go p.close(errProtocol("%d MiB left unacknowledged", maxBacklog>>20)) // the caller may hold a stream's lock
	}
}

// pace is what the path means for its streams.
type pace struct {
	frame     int           // the size at which to cut writes
	span      time.Duration // how long a window should take
	headStart int           // the least credit that does not hold up an answer
	credit    int           // the most that a stream can put to use
}

func (p *pipe) pace() pace {
	p.mu.Lock()
	defer p.mu.Unlock()
	f := p.flightLocked()
	const gigabit = 125e6 // bytes a second
	holds := gigabit * f.delay().Seconds()
	return pace{
		frame: f.frame(), span: f.span(), headStart: int(min(minHeadStart+holds, maxHeadStart)),
		credit: int(min(nearCredit+2*10*holds, maxCredit)), // twice what 10 Gbit/s holds
	}
}

func (p *pipe) flightLocked() *flight {
	if p.attached == nil {
		return &flight{window: initialFlight}
	}
	return &p.attached.flight
}

// full returns nil if less than a window is unacknowledged, and otherwise a channel
// that closes when it is worth asking again.
func (p *pipe) full() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.awaitBacklogLocked(uint64(p.flightLocked().limit()))
}

// admitsSmall reports whether a small write may pass the large ones that wait. One that
// is part of a conversation, and meets a queue, has the queue shortened.
func (p *pipe) admitsSmall(conversation bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	f, backlog := p.flightLocked(), p.sent.end-p.acked
	if conversation && backlog >= uint64(f.limit()/2) {
		f.hurryUntil = f.ackedAt.Add(hurryFor)
	}
	return backlog < uint64(2*f.limit())
}

func (p *pipe) awaitBacklogLocked(below uint64) <-chan struct{} {
	if p.sent.end-p.acked < below || p.err != nil {
		return nil
	}
	if p.room == nil {
		p.room = make(chan struct{})
	}
	// If the window has shrunk, no probe may be on its way to open it.
	if a := p.attached; a != nil && len(a.flight.probes) == 0 {
		a.probeDue = true
		a.nudge()
	}
	return p.room
}

// flush waits until the peer has everything that was sent.
func (p *pipe) flush(ctx context.Context) error {
	for {
		p.mu.Lock()
		room, lost := p.awaitBacklogLocked(1), p.sent.end > p.acked
		err := p.err
		p.mu.Unlock()
		if room == nil {
			if lost {
				return err
			}
			return nil
		}
		select {
		case <-room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
