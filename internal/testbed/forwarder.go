package testbed

import (
	"bytes"
	"net"
	"sync"
	"time"
)

// Forwarder is a middlebox for TCP that a test can make misbehave.
type Forwarder struct {
	Address string

	mu       sync.Mutex
	target   string
	flows    map[*flow]struct{}
	accepted int
	idle     time.Duration
	admit    func(first []byte) bool
	record   *bytes.Buffer
	paused   chan struct{} // nil unless paused
}

type flow struct {
	ends   [2]net.Conn
	silent bool // it swallows bytes and closes alike
	heard  time.Time
}

// StartForwarder passes connections from address, such as "127.0.0.1:0", to target.
func StartForwarder(t T, address, target string) *Forwarder {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatalf("%v", err)
	}
	f := &Forwarder{Address: listener.Addr().String(), target: target, flows: map[*flow]struct{}{}}
	var workers sync.WaitGroup
	accepting := make(chan struct{})
	go func() {
		defer close(accepting)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if flow := f.open(conn); flow != nil {
				workers.Go(func() { f.pass(flow, 0) })
				workers.Go(func() { f.pass(flow, 1) })
			}
		}
	}()
	t.Cleanup(func() {
		_ = listener.Close()
		<-accepting
		f.Cut()
		f.Resume()
		workers.Wait()
	})
	return f
}

func (f *Forwarder) open(conn net.Conn) *flow {
	f.mu.Lock()
	defer f.mu.Unlock()
	target, err := net.Dial("tcp", f.target)
	if err != nil {
		_ = conn.Close()
		return nil
	}
	flow := &flow{ends: [2]net.Conn{conn, target}, heard: time.Now()}
	f.flows[flow] = struct{}{}
	f.accepted++
	return flow
}

func (f *Forwarder) pass(flow *flow, from int) {
	buffer := make([]byte, 64<<10)
	for first := from == 0; ; first = false {
		n, err := flow.ends[from].Read(buffer)
		f.mu.Lock()
		if f.idle > 0 && time.Since(flow.heard) > f.idle || first && f.admit != nil && !f.admit(buffer[:n]) {
			flow.silent = true
		}
		silent, paused := flow.silent, f.paused
		if flow.heard = time.Now(); f.record != nil {
			f.record.Write(buffer[:n])
		}
		if f.mu.Unlock(); paused != nil && from == 0 {
			<-paused
		}
		if !silent && n > 0 {
			_, err = flow.ends[1-from].Write(buffer[:n])
		}
		if err != nil {
			if !silent {
				flow.close()
			}
			return
		}
	}
}

func (flow *flow) close() {
	_ = flow.ends[0].Close()
	_ = flow.ends[1].Close()
}

func (f *Forwarder) locked(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// Cut closes the connections that are open.
func (f *Forwarder) Cut() {
	f.locked(func() {
		for flow := range f.flows {
			flow.close()
		}
		clear(f.flows)
	})
}

// Silence makes the open connections discard everything, without closing them.
func (f *Forwarder) Silence() {
	f.locked(func() {
		for flow := range f.flows {
			flow.silent = true
		}
	})
}

// Pause holds back what callers send until Resume, which delivers it however late.
func (f *Forwarder) Pause() { f.locked(func() { f.paused = make(chan struct{}) }) }

// Resume ends a Pause.
func (f *Forwarder) Resume() {
	f.locked(func() {
		if f.paused != nil {
			close(f.paused)
			f.paused = nil
		}
	})
}

// Retarget sends new connections elsewhere. An empty target refuses them.
func (f *Forwarder) Retarget(target string) { f.locked(func() { f.target = target }) }

// SilenceIdle silences any connection that has been quiet for so long, as a NAT does.
func (f *Forwarder) SilenceIdle(after time.Duration) { f.locked(func() { f.idle = after }) }

// Admit silences new connections whose first bytes fail the test.
func (f *Forwarder) Admit(test func(first []byte) bool) { f.locked(func() { f.admit = test }) }

// Record keeps, from now on, all that passes in either direction.
func (f *Forwarder) Record() { f.locked(func() { f.record = new(bytes.Buffer) }) }

// Recorded returns what has been kept.
func (f *Forwarder) Recorded() (all []byte) {
	f.locked(func() { all = bytes.Clone(f.record.Bytes()) })
	return all
}

// Accepted counts the connections so far.
func (f *Forwarder) Accepted() (count int) {
	f.locked(func() { count = f.accepted })
	return count
}
