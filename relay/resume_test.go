package relay

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wire"
)

// cutConn delivers so many bytes, and is then cut.
type cutConn struct {
	net.Conn
	left int
}

func (c *cutConn) Read(b []byte) (int, error) {
	if c.left == 0 {
		c.Close()
		return 0, io.ErrUnexpectedEOF
	}
	n, err := c.Conn.Read(b[:min(len(b), c.left)])
	c.left -= n
	return n, err
}

func TestCarrierCutAtAnyByte(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		_ = flag.Set("rapid.seed", "1")
	}
	rapid.Check(t, func(t *rapid.T) {
		// Small limits fall in hellos and frame headers, large ones in payloads.
		limit := rapid.OneOf(rapid.IntRange(0, 120), rapid.IntRange(0, 300<<10))
		type plan struct {
			up, down int
			replace  bool // the next carrier comes while this one still works
		}
		plans := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) plan {
			return plan{limit.Draw(t, "up"), limit.Draw(t, "down"), rapid.Bool().Draw(t, "replace")}
		}), 1, 12).Draw(t, "carriers")
		sizes := rapid.SliceOfN(rapid.IntRange(0, 400<<10), 1, 3).Draw(t, "streams")
		seed := rapid.Uint64().Draw(t, "seed")

		p := newPair(t)
		var echoing, streams sync.WaitGroup
		defer echoing.Wait()
		echoing.Go(func() {
			for range sizes {
				s := <-p.accepted
				echoing.Go(func() { echo(s) })
			}
		})
		for i, size := range sizes {
			s, err := p.consumer.Open(context.Background(), wire.StreamHeader{})
			if err != nil {
				t.Fatal(err)
			}
			random := rand.New(rand.NewPCG(seed, uint64(i)))
			sent := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{byte(i), byte(seed)}).Read(sent)
			streams.Go(func() {
				for rest := sent; len(rest) > 0; {
					n, _ := s.Write(rest[:min(len(rest), 1+random.IntN(1<<random.IntN(17)))])
					rest = rest[n:]
				}
				_ = s.CloseWrite()
			})
			streams.Go(func() {
				defer s.Close()
				if got, err := io.ReadAll(s); err != nil || !bytes.Equal(got, sent) {
					t.Errorf("stream %d: got %d of %d bytes, equal: %t, error: %v", i, len(got), len(sent), bytes.Equal(got, sent), err)
				}
			})
		}
		finished := make(chan struct{})
		go func() {
			streams.Wait()
			close(finished)
		}()
		for _, plan := range plans {
			near, far := tcpPair(t)
			err := p.attach(Encrypted(&cutConn{near, plan.down}, RouteSpliced), Encrypted(&cutConn{far, plan.up}, RouteSpliced))
			if status := p.consumer.Status(); err == nil && !plan.replace && status.Route != RouteNone {
				select {
				case <-status.Changed:
				case <-finished:
				}
			}
		}
		p.attachPlain(tcpPair(t))
		<-finished
	})
}

func TestLinkWaitsForACarrierAndThenResets(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		p := newPair(t)
		near, far := net.Pipe()
		p.attachPlain(near, far)
		a, b := p.open()
		near.Close()

		_, _ = a.Write([]byte("while it was down"))
		time.Sleep(ResumePeriod - time.Second)
		near, far = net.Pipe()
		p.attachPlain(near, far)
		got := make([]byte, len("while it was down"))
		if _, err := io.ReadFull(b, got); err != nil || string(got) != "while it was down" {
			t.Fatalf("after the resume: %q, %v", got, err)
		}

		near.Close()
		began := time.Now()
		for _, s := range []*Stream{a, b} {
			if _, err := s.Read(got); !errors.Is(err, syscall.ECONNRESET) || !errors.Is(err, fault.Unavailable) {
				t.Errorf("a cut must not look like a clean end, but reads as %v", err)
			}
		}
		if waited := time.Since(began); waited != ResumePeriod {
			t.Errorf("the streams were reset after %s", waited)
		}
	})
}

// blackhole takes every write and, once silent, delivers none.
type blackhole struct {
	net.Conn
	silent chan struct{}
}

func (b blackhole) Write(p []byte) (int, error) {
	select {
	case <-b.silent:
		return len(p), nil
	default:
		return b.Conn.Write(p)
	}
}

func (b blackhole) Close() error { return b.SetDeadline(longAgo()) }

func TestSilentCarrierIsGivenUp(t *testing.T) {
	for _, c := range []struct {
		route   Route
		writing bool
		within  time.Duration
	}{
		{RouteTCP, true, 1700 * time.Millisecond},
		{RouteTCP, false, 2300 * time.Millisecond},
		{RouteSpliced, true, 11 * time.Second},
		{RouteSpliced, false, 15 * time.Second},
	} {
		onFakeClock(t, func(t *testing.T) {
			p, silent := newPair(t), make(chan struct{})
			near, far := net.Pipe()
			if err := p.attach(Encrypted(blackhole{near, silent}, c.route), Encrypted(blackhole{far, silent}, c.route)); err != nil {
				t.Fatal(err)
			}
			s, _ := p.open()
			time.Sleep(time.Hour)
			if p.consumer.Status().Route != c.route {
				t.Fatal("a quiet carrier that works was given up")
			}
			close(silent)
			if c.writing {
				_, _ = s.Write([]byte("x"))
			}
			time.Sleep(c.within)
			if a, b := p.consumer.Status().Route, p.listener.Status().Route; a != RouteNone || b != RouteNone && !c.writing {
				t.Errorf("%+v: the routes are still %q and %q", c, a, b)
			}
		})
	}
}

func TestOlderGenerationIsDiscarded(t *testing.T) {
	p := connectedPair(t)
	p.attachPlain(tcpPair(t))
	_, far := tcpPair(t)
	if err := p.listener.Answer(Encrypted(far, RouteSpliced), Hello{Link: p.listener.id, Generation: 1}); !errors.Is(err, errStaleCarrier) {
		t.Fatalf("got %v", err)
	}
	a, b := p.open()
	go echo(b)
	roundTrip(t, a)
	a.Close()
}

func TestRelayedCarrierReplacesADirectOneOnlyInARetreat(t *testing.T) {
	p := newPair(t)
	near, far := tcpPair(t)
	if err := p.attach(Encrypted(near, RouteTCP), Encrypted(far, RouteTCP)); err != nil {
		t.Fatal(err)
	}
	near, far = tcpPair(t)
	if err := p.attach(Encrypted(near, RouteSpliced), Encrypted(far, RouteSpliced)); !errors.Is(err, ErrDirectInUse) {
		t.Fatalf("got %v", err)
	}
	p.move = p.consumer.Retreat
	p.attachPlain(tcpPair(t))
	a, b := p.open()
	go echo(b)
	if roundTrip(t, a); p.consumer.Status().Route != RouteSpliced {
		t.Error("a retreat left the link direct")
	}
}

func TestOnlyThePinnedKeyIsAdmitted(t *testing.T) {
	consumer, listener, stranger := NewIdentity(), NewIdentity(), NewIdentity()
	for name, sides := range map[string][2]*Identity{"consumer": {stranger, listener}, "listener": {consumer, stranger}} {
		near, far := tcpPair(t)
		failures := make(chan error, 1)
		go func() {
			_, err := SecureAsListener(t.Context(), far, RouteSpliced, sides[1].TLS(consumer.Fingerprint()))
			failures <- err
		}()
		_, err := SecureAsConsumer(t.Context(), near, RouteSpliced, sides[0].TLS(listener.Fingerprint()))
		if err = errors.Join(err, <-failures); !errors.Is(err, fault.Forbidden) {
			t.Errorf("a stranger as the %s: %v", name, err)
		}
	}
}

func TestIdentitySurvivesBeingSaved(t *testing.T) {
	identity := NewIdentity()
	if again, err := ParseIdentity(identity.PEM()); err != nil || again.Fingerprint() != identity.Fingerprint() {
		t.Fatal(err)
	}
	if _, err := ParseIdentity("not a key"); !errors.Is(err, fault.Invalid) {
		t.Fatal(err)
	}
}
