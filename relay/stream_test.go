package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wire"
)

func roundTrip(t *testing.T, conn net.Conn) {
	t.Helper()
	got := make([]byte, 4)
	_, _ = conn.Write([]byte("ping"))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != "ping" {
		t.Fatalf("echo: %q, %v", got, err)
	}
}

func TestStreamIsANetConn(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		p := connectedPair(t)
		a, b := p.open()
		return a, b, func() {
			a.Close()
			b.Close()
			p.close()
		}, nil
	})
}

func TestEndings(t *testing.T) {
	refusal := fault.New(fault.TargetRefused, "nobody home")
	for name, c := range map[string]struct {
		end  func(*pair, *Stream)
		want error // nil for a clean end
	}{
		"half-close":        {func(_ *pair, s *Stream) { s.CloseWrite() }, nil},
		"close":             {func(_ *pair, s *Stream) { s.Close() }, nil},
		"reset":             {func(_ *pair, s *Stream) { s.Reset(nil) }, syscall.ECONNRESET},
		"reset with reason": {func(_ *pair, s *Stream) { s.Reset(refusal) }, fault.TargetRefused},
		"link ends": {func(p *pair, _ *Stream) {
			_ = p.listener.Flush(context.Background())
			p.listener.Close(refusal)
		}, fault.TargetRefused},
		"close, then the link ends": {func(p *pair, s *Stream) {
			s.Close()
			_ = p.listener.Flush(context.Background())
			p.listener.Close(refusal)
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			p := connectedPair(t)
			a, b := p.open()
			_, _ = b.Write([]byte("last words"))
			c.end(p, b)
			if got, err := io.ReadAll(a); string(got) != "last words" || !errors.Is(err, c.want) {
				t.Errorf("read %q, %v; want the data, then %v", got, err, c.want)
			}
		})
	}
}

func TestOnlyFaultsAreToldToThePeer(t *testing.T) {
	a, b := connectedPair(t).open()
	b.Reset(errors.New("dial 10.1.2.3: refused"))
	if _, err := a.Read(make([]byte, 1)); err == nil || err.Error() != "connection reset by peer" {
		t.Fatal(err)
	}
}

func TestWritingToAClosedStreamFails(t *testing.T) {
	a, b := connectedPair(t).open()
	b.Close()
	if _, err := io.Copy(a, zeros{}); !errors.Is(err, syscall.EPIPE) {
		t.Fatal(err)
	}
}

func TestFinishedStreamsLeaveNothingBehind(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		p := newPair(t)
		p.attachPlain(net.Pipe())
		for i := range 90 {
			a, b := p.open()
			go func() { _, _ = io.Copy(b, zeros{}) }()
			_, _ = io.CopyN(io.Discard, a, 1<<20)
			[]func(){func() { a.Close() }, func() { a.Reset(nil) }, func() { b.Reset(nil) }}[i%3]()
			a.Close()
			b.Close()
		}
		time.Sleep(2 * time.Second)
		for i, l := range []*Link{p.consumer, p.listener} {
			l.pipe.mu.Lock()
			held := len(l.pipe.sent.segments)
			l.pipe.mu.Unlock()
			if got := [...]int{len(l.openStreams()), l.session.NumStreams(), p.budgets[i].Streams(), int(p.budgets[i].credit.Load()), held}; got != [5]int{} {
				t.Errorf("end %d still has streams, yamux streams, places, credit and segments: %v", i, got)
			}
		}
	})
}

func TestQuietStreamReturnsItsCredit(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		p := newPair(t)
		p.attachPlain(net.Pipe())
		a, b := p.open()
		for range 2 {
			go func() { _, _ = io.CopyN(b, zeros{}, 8<<20) }()
			if _, err := io.CopyN(io.Discard, a, 8<<20); err != nil || p.budgets[0].credit.Load() == 0 {
				t.Fatalf("the window did not grow: %v", err)
			}
			time.Sleep(12 * time.Second)
			if held := p.budgets[0].credit.Load(); held != 0 {
				t.Fatalf("a quiet stream holds %d bytes of the budget", held)
			}
		}
	})
}

func TestStalledReaderBlocksItsWriterAlone(t *testing.T) {
	p := connectedPair(t)
	stalled, _ := p.open()
	_ = stalled.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	if n, err := stalled.Write(make([]byte, 1<<20)); n > initialCredit || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("wrote %d, %v", n, err)
	}
	a, b := p.open()
	go echo(b)
	roundTrip(t, a)
	a.Close()
}

func TestBothWindowsFullDoNotDeadlock(t *testing.T) {
	p := connectedPair(t)
	var copies sync.WaitGroup
	for range 4 {
		a, b := p.open()
		for _, s := range []*Stream{a, b} {
			copies.Go(func() { _, _ = io.CopyN(s, zeros{}, 16<<20) })
			copies.Go(func() {
				if _, err := io.CopyN(io.Discard, s, 16<<20); err != nil {
					t.Error(err)
				}
			})
		}
	}
	copies.Wait()
}

func TestStreamLimit(t *testing.T) {
	p := connectedPair(t)
	p.budgets[1].streams.Store(MaxStreams - 1)
	p.open()
	s, err := p.consumer.Open(t.Context(), wire.StreamHeader{Confirm: true})
	if err != nil {
		t.Fatal(err)
	}
	if err := s.Confirmed(t.Context()); !errors.Is(err, fault.Busy) {
		t.Fatalf("past the listener's limit: %v", err)
	}
	p.budgets[0].streams.Store(MaxStreams)
	if _, err := p.consumer.Open(t.Context(), wire.StreamHeader{}); !errors.Is(err, fault.Busy) {
		t.Fatalf("past the consumer's limit: %v", err)
	}
}

func TestDrainServesStreamsThatWereOnTheirWay(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		p := newPair(t)
		p.attachPlain(slowPath(t, 50*time.Millisecond, 0, 1e9))
		p.listener.Drain()
		early, err := p.consumer.Open(t.Context(), wire.StreamHeader{})
		if err != nil {
			t.Fatal(err)
		}
		idle := make(chan time.Time)
		go func() {
			_ = p.listener.Idle(t.Context())
			idle <- time.Now()
		}()
		go func() { echo(<-p.accepted) }()
		roundTrip(t, early)
		if _, err := p.consumer.Open(t.Context(), wire.StreamHeader{}); !errors.Is(err, ErrDraining) {
			t.Errorf("a later stream: %v", err)
		}
		time.Sleep(time.Second)
		closed := time.Now()
		early.Close()
		if at := <-idle; at.Before(closed) {
			t.Error("the link was idle with a stream open")
		}
	})
}

// A write can take the kernel's one report of a reset, and leave a read a clean end.
func TestJoinPassesAResetThatTheWriterSawFirst(t *testing.T) {
	p := connectedPair(t)
	for range 100 {
		a, b := p.open()
		target, inner := tcpPair(t)
		joined := make(chan error)
		go func() { joined <- Join(b, inner) }()
		go func() { _, _ = io.Copy(a, zeros{}) }()
		_, _ = io.CopyN(io.Discard, target, 32<<10)
		_ = target.SetLinger(0)
		target.Close()
		if _, err := io.ReadAll(a); !errors.Is(err, syscall.ECONNRESET) {
			t.Fatalf("the consumer saw %v", err)
		}
		<-joined
		a.Close()
	}
}

func TestOpenHeedsItsContextWhileTheListenerIsAway(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		p := newPair(t)
		for range maxUnanswered {
			if _, err := p.consumer.Open(t.Context(), wire.StreamHeader{}); err != nil {
				t.Fatal(err)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := p.consumer.Open(ctx, wire.StreamHeader{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("one more: %v", err)
		}

		// Streams on which the listener says nothing are acknowledged all the same.
		p.attachPlain(net.Pipe())
		began := time.Now()
		for range 3 * maxUnanswered {
			p.open()
		}
		if waited := time.Since(began); waited > 0 {
			t.Errorf("opening waited %s", waited)
		}
	})
}
