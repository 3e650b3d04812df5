package amqp

import (
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/amqp/codec"
)

// answersEcho waits until the server has dealt with all that was sent, and is still there.
func (p *rawPeer) answersEcho() {
	p.t.Helper()
	p.send(typeFlow, nil, func(w *codec.Writer) {
		for _, n := range []uint32{0, window, 0, window} {
			w.Uint(n)
		}
		w.Nulls(5)
		w.Bool(true)
	})
	for {
		fields := p.expect(typeFlow)
		if fields.Skip(4); fields.Next().IsNull() {
			return
		}
	}
}

// padding sends at least that many bytes of heartbeats.
func (p *rawPeer) padding(size int) {
	for ; size > 0; size -= frameHeaderSize {
		p.out.raw(heartbeat)
	}
	_, _ = p.socket.Write(p.out.Data)
	p.out.Data = p.out.Data[:0]
}

func TestEachLimitOfAConnection(t *testing.T) {
	t.Parallel()
	y := startToy(t)
	sessions := func(p *rawPeer, n int) {
		for p.channel = 1; int(p.channel) < n; p.channel++ {
			p.begin()
		}
		p.channel = 0
	}
	links := func(p *rawPeer, n int) {
		for handle := range uint32(n) {
			p.attach(100+handle, "never", false)
		}
	}
	// sized sends a frame whose size, as measured, is made n by the length of some text.
	sized := func(p *rawPeer, n int, send func(p *rawPeer, text string), measure func([]byte) int) {
		const sample = 1000
		dry := &rawPeer{}
		send(dry, strings.Repeat("x", sample))
		send(p, strings.Repeat("x", n-measure(dry.out.Data)+sample))
	}
	for _, limit := range []struct {
		what      string
		login     bool
		figure    int
		condition string
		use       func(p *rawPeer, n int)
	}{
		{"a stranger's sessions", false, 256, ConnectionForced, sessions},
		{"a stranger's links", false, 32, ConnectionForced, links},
		{"sessions", true, 8192, ResourceLimitExceeded, sessions},
		{"links", true, 8192, ResourceLimitExceeded, func(p *rawPeer, n int) { links(p, n-1) }},
		{"a frame", true, 64 << 10, FramingError, func(p *rawPeer, n int) {
			sized(p, n, func(p *rawPeer, text string) { p.transfer(99, 0, true, []byte(text)) }, func(frame []byte) int { return len(frame) })
		}},
		{"an attach frame", true, 8 << 10, ResourceLimitExceeded, func(p *rawPeer, n int) {
			sized(p, n, func(p *rawPeer, text string) {
				p.send(typeAttach, nil, func(w *codec.Writer) { w.String(text); w.Uint(1) })
			}, func(frame []byte) int {
				body, _, _ := codec.Cut(frame[frameHeaderSize:])
				_, list := body.Described()
				return list.Size()
			})
		}},
	} {
		t.Run(limit.what, func(t *testing.T) {
			at, past := y.dialRaw(t, limit.login), y.dialRaw(t, limit.login)
			limit.use(at, limit.figure)
			at.answersEcho()
			limit.use(past, limit.figure+1)
			past.expectClose(limit.condition)
		})
	}
	t.Run("a stranger's bytes", func(t *testing.T) {
		p := y.dialRaw(t, false)
		p.padding(32<<10 - 256)
		p.answersEcho()
		p.padding(256)
		p.expectClose(UnauthorizedAccess)
	})
}

func TestAMessagesValuesNest32Deep(t *testing.T) {
	var nest func(w *codec.Writer, depth int)
	nest = func(w *codec.Writer, depth int) {
		if depth > 0 {
			list := w.List()
			nest(w, depth-1)
			w.End(list)
		}
	}
	for depth, taken := range map[int]bool{32: true, 33: false} {
		var w codec.Writer
		w.Descriptor(SectionValue)
		nest(&w, depth)
		if err := new(Message).Parse(w.Data); (err == nil) != taken {
			t.Errorf("%d deep: %v", depth, err)
		}
	}
}

func TestASenderWaitsForItsSendsToBeConfirmed(t *testing.T) {
	t.Parallel()
	for _, limit := range []struct{ size, taken, spare int }{{1, 2048, 0}, {60 << 10, 16 << 20 / (60 << 10), 3}} {
		synctest.Test(t, func(t *testing.T) {
			y := &toy{budget: Budget{Bytes: 1 << 30}}
			p, _ := y.pipe(t, true)
			p.attach(0, "hold", false)
			fields := p.expect(typeFlow)
			fields.Skip(6)
			credit := min(fields.Uint32Or(0), uint32(2*limit.taken))
			go func() { _, _ = io.Copy(io.Discard, p.socket) }()
			go func() {
				for id := range credit {
					p.transfer(0, id, false, dataSection(limit.size))
				}
			}()
			synctest.Wait()
			taken := len(y.held)
			if taken < limit.taken || taken > limit.taken+limit.spare {
				t.Errorf("%d messages of %d bytes were taken", taken, limit.size)
			}
			y.release()
			if synctest.Wait(); taken+len(y.held) != int(credit) {
				t.Errorf("%d of %d were taken in the end", taken+len(y.held), credit)
			}
			y.release()
		})
	}
}

func TestALinkHasItsLimitOfUnsettledDeliveries(t *testing.T) {
	t.Parallel()
	const limit = 131_072
	y := startToy(t, func(y *toy) {
		for payload := dataSection(0); len(y.queue) <= limit; {
			y.queue = append(y.queue, payload)
		}
	})
	p := y.dialRaw(t, true)
	p.attach(0, "q", true)
	p.flow(0, limit+1)
	for range limit {
		p.expect(typeTransfer)
	}
	fields := p.expect(typeDetach)
	if fields.Skip(2); must(readError(fields.Next()))(t).Condition != DetachForced {
		t.Error("the link was not closed so that its peer retries")
	}
}

// serve runs a connection in a bubble, and returns the peer's end and when the server's closed.
func (y *toy) serve(t *testing.T) (net.Conn, <-chan time.Time) {
	near, far := net.Pipe()
	closed, ended := make(chan time.Time, 1), make(chan struct{})
	go func() {
		defer close(ended)
		_ = y.Serve(t.Context(), far, y.newHandler)
		closed <- time.Now()
	}()
	t.Cleanup(func() {
		_ = near.Close()
		<-ended
	})
	return near, closed
}

func (y *toy) pipe(t *testing.T, login bool) (*rawPeer, <-chan time.Time) {
	socket, closed := y.serve(t)
	return greetRaw(t, socket, login), closed
}

func TestEachTimeLimit(t *testing.T) {
	t.Parallel()
	const closing = 2 * closeTimeout
	read := func(p *rawPeer) { _, _ = io.Copy(io.Discard, p.socket) }
	for what, limit := range map[string]struct {
		login       bool
		act         func(*rawPeer)
		least, most time.Duration
	}{
		"no credential": {false, read, 19 * time.Second, 19 * time.Second},
		"silence":       {true, read, 4 * time.Minute, 5 * time.Minute},
		"silence after an hour's heartbeats": {true, func(p *rawPeer) {
			for range 30 {
				time.Sleep(2 * time.Minute)
				p.padding(1)
			}
			read(p)
		}, 64 * time.Minute, 65 * time.Minute},
		"reading nothing": {true, func(p *rawPeer) {
			p.attach(0, "q", false)
			for range 6 {
				time.Sleep(time.Minute)
				p.padding(1)
			}
		}, 4 * time.Minute, 5 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			p, closed := (&toy{budget: Budget{Bytes: 1 << 30}}).pipe(t, limit.login)
			limit.act(p)
			if took := (<-closed).Sub(start); took < limit.least || took > limit.most+closing {
				t.Errorf("%s: closed after %v", what, took)
			}
		})
	}
}

func TestTheOldestOfTooManyStrangersMakesWay(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		y := &toy{budget: Budget{Bytes: 1 << 30}}
		known, _ := y.pipe(t, true)
		oldest, _ := y.pipe(t, false)
		for range 8192 - 1 {
			y.serve(t)
		}
		synctest.Wait()
		oldest.answersEcho()
		y.serve(t)
		start := time.Now()
		if oldest.expectClose(ConnectionForced); time.Since(start) > 0 {
			t.Error("it was closed only for its time")
		}
		known.answersEcho()
	})
}

func TestALargeMessageIsGatheredInOneBuffer(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const size, piece = 5 << 20, 32 << 10
		for login, want := range map[bool]int64{true: size, false: piece} {
			y := &toy{budget: Budget{Bytes: 1 << 30}}
			p, _ := y.pipe(t, login)
			p.attach(0, "q", false)
			p.transfer(0, 0, true, dataSection(size)[:piece/2])
			p.attach(1, "login", false) // which makes what a stranger holds count
			synctest.Wait()
			if held := y.budget.used.Load(); held < want || held > want+piece {
				t.Errorf("with a credential %v, the first frame holds %d bytes", login, held)
			}
		}
	})
}
