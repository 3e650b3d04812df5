package relay

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"example.com/halfway/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fataler is testing.T or rapid.T.
type fataler interface {
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// pair is both ends of one link.
type pair struct {
	t                  fataler
	consumer, listener *Link
	budgets            [2]Budget
	accepted           chan *Stream
	move               func(context.Context, *Carrier) error
}

func newPair(t fataler) *pair {
	p := &pair{t: t, accepted: make(chan *Stream, 2*MaxStreams)}
	id := NewLinkID()
	p.consumer = NewConsumer(Config{ID: id, Budget: &p.budgets[0], Local: &net.TCPAddr{}, Remote: &net.TCPAddr{}})
	p.listener = NewListener(Config{ID: id, Budget: &p.budgets[1], Local: &net.TCPAddr{}, Remote: &net.TCPAddr{}}, func(s *Stream) { p.accepted <- s })
	p.move = p.consumer.Attach
	t.Cleanup(p.close)
	return p
}

func (p *pair) close() {
	p.consumer.Abort(net.ErrClosed)
	p.listener.Close(net.ErrClosed)
	p.consumer.Close(net.ErrClosed)
}

// attach runs both sides of the hello on a connected pair.
func (p *pair) attach(near, far *Carrier) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var answering sync.WaitGroup
	defer answering.Wait()
	answering.Go(func() {
		if hello, err := far.ReadHello(ctx); err == nil {
			_ = p.listener.Answer(far, hello)
		}
	})
	return p.move(ctx, near)
}

func (p *pair) attachPlain(near, far net.Conn) {
	if err := p.attach(Encrypted(near, RouteSpliced), Encrypted(far, RouteSpliced)); err != nil {
		p.t.Fatalf("attach: %v", err)
	}
}

// connectedPair has TLS on real sockets beneath it.
func connectedPair(t fataler) *pair {
	p := newPair(t)
	near, far := tcpPair(t)
	a, b := NewIdentity(), NewIdentity()
	secured := make(chan *Carrier)
	go func() {
		carrier, _ := SecureAsListener(context.Background(), far, RouteSpliced, b.TLS(a.Fingerprint()))
		secured <- carrier
	}()
	carrier, err := SecureAsConsumer(context.Background(), near, RouteSpliced, a.TLS(b.Fingerprint()))
	if err == nil {
		err = p.attach(carrier, <-secured)
	}
	if err != nil {
		t.Fatalf("attach: %v", err)
	}
	return p
}

func (p *pair) open() (near, far *Stream) {
	near, err := p.consumer.Open(context.Background(), wire.StreamHeader{})
	if err != nil {
		p.t.Fatalf("open: %v", err)
	}
	return near, <-p.accepted
}

func tcpPair(t fataler) (near, far *net.TCPConn) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatalf("%v", err)
	}
	defer l.Close()
	if near, err = net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr)); err == nil {
		far, err = l.AcceptTCP()
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() {
		near.Close()
		far.Close()
	})
	return near, far
}

// slowPath is a connection with a delay and a rate in each direction, and a queue
// without bound before it, as on a line with bloated buffers.
func slowPath(t fataler, oneWay, jitter time.Duration, bytesPerSecond float64) (near, far net.Conn) {
	near, nearInner := net.Pipe()
	far, farInner := net.Pipe()
	var workers sync.WaitGroup
	for _, ends := range [][2]net.Conn{{nearInner, farInner}, {farInner, nearInner}} {
		type packet struct {
			data []byte
			due  time.Time
		}
		queue := make(chan packet, 1<<16)
		workers.Go(func() {
			defer close(queue)
			random := rand.New(rand.NewPCG(1, 2))
			for free := time.Now(); ; {
				data := make([]byte, min(16<<10, max(1500, int(bytesPerSecond/1000))))
				n, err := ends[0].Read(data)
				if err != nil {
					return
				}
				if now := time.Now(); now.After(free) {
					free = now
				}
				free = free.Add(time.Duration(float64(n) / bytesPerSecond * float64(time.Second)))
				queue <- packet{data[:n], free.Add(oneWay + time.Duration(random.Float64()*float64(jitter)))}
			}
		})
		workers.Go(func() {
			defer ends[1].Close()
			for p := range queue {
				time.Sleep(time.Until(p.due))
				_, _ = ends[1].Write(p.data)
			}
		})
	}
	t.Cleanup(func() {
		near.Close()
		far.Close()
		workers.Wait()
	})
	return near, far
}

type zeros struct{}

func (zeros) Read(b []byte) (int, error) { return len(b), nil }

func echo(s *Stream) {
	_, _ = io.Copy(struct{ io.Writer }{s}, struct{ io.Reader }{s})
	_ = s.Close()
}

// onFakeClock is synctest.Test. yamux keeps timers in a global pool, which two
// collections empty, so that none crosses into or out of the bubble.
func onFakeClock(t *testing.T, test func(*testing.T)) {
	emptyPools := func() {
		runtime.GC()
		runtime.GC()
	}
	emptyPools()
	defer emptyPools()
	synctest.Test(t, test)
}
