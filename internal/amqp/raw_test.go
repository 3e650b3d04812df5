package amqp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/amqp/codec"
)

// rawPeer sends frames that no client library would.
type rawPeer struct {
	t       *testing.T
	socket  net.Conn
	in      input
	out     output
	channel uint16
}

func (y *toy) dialRaw(t *testing.T, login bool) *rawPeer {
	t.Helper()
	socket := must(net.Dial("tcp", y.address))(t)
	check(t, socket.SetDeadline(time.Now().Add(time.Minute)))
	return greetRaw(t, socket, login)
}

func greetRaw(t *testing.T, socket net.Conn, login bool) *rawPeer {
	t.Helper()
	t.Cleanup(func() { _ = socket.Close() })
	p := &rawPeer{t: t, socket: socket, in: input{source: socket}}
	p.greet(0)
	must(io.ReadFull(socket, make([]byte, len(headerAMQP))))(t)
	p.expect(typeBegin)
	if login {
		p.attach(99, "login", false)
		p.expect(typeFlow)
	}
	return p
}

func (p *rawPeer) send(descriptor byte, payload []byte, fields func(w *codec.Writer)) {
	f := p.out.begin(p.channel, descriptor)
	fields(&p.out.Writer)
	p.out.End(f.list)
	p.out.Data = append(p.out.Data, payload...)
	p.out.endPayload(f)
	if p.socket != nil {
		_, _ = p.socket.Write(p.out.Data) // a server that has hung up shows in what is read
		p.out.Data = p.out.Data[:0]
	}
}

func (p *rawPeer) greet(idleMillis uint32) {
	p.out.raw(headerAMQP)
	p.send(typeOpen, nil, func(w *codec.Writer) { w.String("raw"); w.Nulls(3); w.Uint(idleMillis) })
	p.begin()
}

func (p *rawPeer) begin() {
	p.send(typeBegin, nil, func(w *codec.Writer) { w.Null(); w.Uint(0); w.Uint(window); w.Uint(window) })
}

func (p *rawPeer) attach(handle uint32, address string, receiver bool) {
	p.send(typeAttach, nil, func(w *codec.Writer) {
		w.String(address)
		w.Uint(handle)
		w.Bool(receiver)
		w.Nulls(2)
		w.End(beginTerminus(w, typeSource, address))
		w.End(beginTerminus(w, typeTarget, address))
	})
}

func (p *rawPeer) transfer(handle, id uint32, more bool, payload []byte) {
	p.send(typeTransfer, payload, func(w *codec.Writer) { w.Uint(handle); w.Uint(id); w.Nulls(3); w.Bool(more) })
}

func (p *rawPeer) flow(handle, credit uint32) {
	p.send(typeFlow, nil, func(w *codec.Writer) {
		for _, n := range []uint32{0, window, 0, window, handle, 0, credit} {
			w.Uint(n)
		}
	})
}

func (p *rawPeer) accept(first, last uint32) {
	p.send(typeDisposition, nil, func(w *codec.Writer) {
		w.Bool(true)
		w.Uint(first)
		w.Uint(last)
		w.Bool(false)
		w.End(w.Composite(typeAccepted))
	})
}

func dataSection(size int) []byte {
	var w codec.Writer
	w.Descriptor(SectionData)
	w.Binary(make([]byte, size))
	return w.Data
}

// expect returns the fields of the next frame of a type; typeUnknown stands for a heartbeat.
func (p *rawPeer) expect(want uint64) codec.Items {
	p.t.Helper()
	for {
		f, complete, err := p.in.frame()
		if check(p.t, err); !complete {
			check(p.t, p.in.fill())
			continue
		}
		body, _, _ := codec.Cut(f.body)
		if descriptor, list := describe(body); descriptor == want {
			return list.Items()
		}
	}
}

func (p *rawPeer) expectClose(condition string) {
	p.t.Helper()
	fields := p.expect(typeClose)
	if e := must(readError(fields.Next()))(p.t); e == nil || e.Condition != condition {
		p.t.Fatalf("closed with %v, want %s", e, condition)
	}
}

func TestBadFramesCloseTheConnectionAtOnce(t *testing.T) {
	t.Parallel()
	y := startToy(t)
	raw := func(data string) func(*rawPeer) {
		return func(p *rawPeer) { _, _ = p.socket.Write([]byte(data)) }
	}
	for name, c := range map[string]struct {
		send      func(*rawPeer)
		condition string
	}{
		"too large":      {raw("\x7f\xff\xff\xff\x02\x00\x00\x00"), FramingError},
		"too small":      {raw("\x00\x00\x00\x04\x02\x00\x00\x00"), FramingError},
		"too deep":       {raw("\x00\x00\x00\x48\x02\x00\x00\x00" + string(make([]byte, 64))), DecodeError},
		"unknown handle": {func(p *rawPeer) { p.transfer(7, 0, false, nil) }, UnattachedHandle},
		"handle in use":  {func(p *rawPeer) { p.attach(1, "q", false); p.attach(1, "q", false) }, HandleInUse},
	} {
		t.Run(name, func(t *testing.T) {
			p := y.dialRaw(t, false)
			c.send(p)
			p.expectClose(c.condition)
		})
	}
}

func TestAnOversizeMessageIsRejectedAndTheLinkGoesOn(t *testing.T) {
	t.Parallel()
	p := startToy(t).dialRaw(t, true)
	p.attach(0, "q", false)
	const piece = MaxFrameSize / 2
	for range toyMaxMessage / piece {
		p.transfer(0, 0, true, make([]byte, piece))
	}
	p.transfer(0, 0, false, []byte{0})
	p.transfer(0, 1, false, dataSection(1))
	for _, want := range []Outcome{Rejected, Accepted} {
		fields := p.expect(typeDisposition)
		fields.Skip(4)
		var state State
		if check(t, state.read(fields.Next())); state.Outcome != want || want == Rejected && state.Error.Condition != MessageSizeExceeded {
			t.Fatalf("got %+v, want %#x", state, want)
		}
	}
}

func TestConnectionsShareABudget(t *testing.T) {
	t.Parallel()
	const piece = 60 << 10
	y := startToy(t, func(y *toy) { y.budget.Bytes = 5 * piece / 2 })
	hoarder, other := y.dialRaw(t, true), y.dialRaw(t, true)
	hoarder.attach(0, "q", false)
	hoarder.transfer(0, 0, true, make([]byte, piece))
	hoarder.transfer(0, 0, true, make([]byte, piece))
	y.await(t, "the frames", func() bool { return y.budget.used.Load() > 2*piece })
	other.attach(0, "q", false)
	other.transfer(0, 0, true, make([]byte, piece))
	fields := other.expect(typeDetach)
	if fields.Skip(2); must(readError(fields.Next()))(t).Condition != DetachForced {
		t.Error("the link was not closed so that its peer retries")
	}
	check(t, errors.Join(hoarder.socket.Close(), other.socket.Close()))
	y.await(t, "the budget to be given back", func() bool { return y.budget.used.Load() == 0 })
}

func TestHeartbeatsAreSentAndRequired(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		socket, _ := (&toy{budget: Budget{Bytes: 1 << 30}}).serve(t)
		p := &rawPeer{t: t, socket: socket, in: input{source: socket}}
		p.greet(30_000)
		must(io.ReadFull(socket, make([]byte, len(headerAMQP))))(t)
		open := p.expect(typeOpen)
		if open.Skip(4); open.Uint32Or(0) != 120_000 {
			t.Error("the server does not ask for a frame every two minutes")
		}
		p.attach(0, "login", false)
		for range 3 {
			start := time.Now()
			if p.expect(typeUnknown); time.Since(start) > 15*time.Second {
				t.Errorf("a heartbeat came after %v", time.Since(start))
			}
		}
		p.expectClose(ConnectionForced)
	})
}

func TestAFrozenReceiverIsSentLittleAndThenAll(t *testing.T) {
	t.Parallel()
	const count = 2000
	y := startToy(t, func(y *toy) {
		for payload := dataSection(60 << 10); len(y.queue) < count; {
			y.queue = append(y.queue, payload)
		}
	})
	p := y.dialRaw(t, true)
	p.attach(0, "q", true)
	p.flow(0, 1<<32-1)
	y.await(t, "congestion", func() bool {
		if len(y.feeds) == 0 || len(y.queue) == count {
			return false
		}
		credit, _ := y.feeds[0].link.Credit()
		return credit == 0
	})
	y.await(t, "most messages to stay queued", func() bool { return len(y.queue) > count/2 })
	for range count {
		p.expect(typeTransfer)
	}
	p.accept(0, 1<<32-1)
	y.await(t, "every outcome", func() bool { return len(y.outcomes) == count })
}

func TestIdleConnectionsAreCheap(t *testing.T) {
	const count = 500
	y := startToy(t)
	inUse := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // empties the pools
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	before := inUse()
	for range count {
		p := y.dialRaw(t, true)
		p.attach(0, "reject", false)
		p.transfer(0, 0, false, dataSection(50<<10))
		p.expect(typeDisposition)
		p.in, p.out = input{}, output{}
	}
	each := (inUse() - before) / count
	if t.Logf("%d bytes each", each); each > 20<<10 {
		t.Errorf("an idle connection takes %d bytes", each)
	}
}

// script is a connection that reads from a fixed text and discards what it is sent.
type script struct {
	net.Conn
	text *bytes.Reader
}

func (s script) Read(p []byte) (int, error)    { return s.text.Read(p) }
func (script) Write(p []byte) (int, error)     { return len(p), nil }
func (script) Close() error                    { return nil }
func (script) SetReadDeadline(time.Time) error { return nil }

func FuzzConnection(f *testing.F) {
	p := &rawPeer{}
	p.out.raw(headerSASL)
	p.send(typeSASLInit, nil, func(w *codec.Writer) { w.Symbol("PLAIN"); w.Binary([]byte("\x00user\x00secret")) })
	p.greet(1000)
	p.attach(0, "q", false)
	p.attach(1, "q", true)
	p.flow(1, 5)
	p.transfer(0, 0, true, dataSection(5))
	p.transfer(0, 0, false, dataSection(5))
	p.accept(0, 0)
	p.send(typeDetach, nil, func(w *codec.Writer) { w.Uint(1) })
	p.send(typeEnd, nil, func(*codec.Writer) {})
	f.Add(p.out.Data)
	f.Fuzz(func(t *testing.T, text []byte) {
		y := &toy{Server: Server{Mechanisms: []string{"ANONYMOUS", "PLAIN"}}, budget: Budget{Bytes: 16 << 10}}
		var c *Conn
		_ = y.Serve(context.Background(), script{text: bytes.NewReader(text)}, func(conn *Conn) Handler {
			c = conn
			return y.newHandler(conn)
		})
		if c.held != 0 || y.budget.used.Load() != 0 || c.backlogBytes != 0 || c.links != 0 || c.unsettledCount != len(y.held) {
			t.Errorf("left over: %d held and %d queued bytes, %d links, %d unsettled", c.held, c.backlogBytes, c.links, c.unsettledCount)
		}
	})
}

func FuzzMessage(f *testing.F) {
	f.Add(append([]byte("\x00\x53\x70\x45\x00\x53\x74\xc1\x05\x02\xa1\x01k\x41"), dataSection(3)...))
	f.Add([]byte("\x00\x53\x77\x00\x53\x32\xc0\x05\x02\xa0\x01x\x41"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		_, _ = ParseControl(payload)
		var m, body Message
		if m.Parse(payload) != nil {
			return
		}
		parts := 0
		for range m.Data() {
			parts++
		}
		if body.Parse(m.Body) != nil || body.BodyCount != m.BodyCount || m.BodySection == SectionData && parts != m.BodyCount {
			t.Errorf("the body of %x was cut wrongly", payload)
		}
	})
}
