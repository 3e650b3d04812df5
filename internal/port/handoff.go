package port

import (
	"net"
	"sync"
)

// Handoff is a net.Listener for connections that were accepted elsewhere.
type Handoff struct {
	addr   net.Addr
	conns  chan net.Conn // unbuffered: Give waits for Accept
	closed chan struct{}
	close  func()
}

// NewHandoff returns a listener that reports addr as its own.
func NewHandoff(addr net.Addr) *Handoff {
	h := &Handoff{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
	h.close = sync.OnceFunc(func() { close(h.closed) })
	return h
}

// Give passes conn to Accept, or closes it if the listener is closed.
func (h *Handoff) Give(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.closed:
		_ = conn.Close()
	}
}

// Accept implements net.Listener.
func (h *Handoff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (h *Handoff) Close() error {
	h.close()
	return nil
}

// Addr implements net.Listener.
func (h *Handoff) Addr() net.Addr { return h.addr }
