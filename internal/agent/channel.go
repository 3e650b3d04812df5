package agent

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wait"
	"example.com/halfway/internal/wire"
)

const (
	requestTimeout = 30 * time.Second
	// pongTimeout is how long the node has to answer a ping.
	pongTimeout = wire.Heartbeat
)

// channel is one control connection to one node.
type channel struct {
	ws      *websocket.Conn
	address string
	welcome atomic.Pointer[wire.Welcome]
	ctx     context.Context // ends with the connection, and has the cause
	cancel  context.CancelCauseFunc

	writing sync.Mutex

	mu      sync.Mutex
	lastID  uint64
	pending map[uint64]chan wire.Message
	stale   map[string]*beacon // by path
}

func openChannel(ctx context.Context, node *dial.Node, address string) (*channel, error) {
	const bufferSize = 1 << 10
	ws, err := node.WebSocket(ctx, websocket.Dialer{ReadBufferSize: bufferSize, WriteBufferSize: bufferSize}, address, wire.ControlPath, http.Header{})
	if err != nil {
		return nil, err
	}
	c := &channel{ws: ws, address: address, pending: map[uint64]chan wire.Message{}, stale: map[string]*beacon{}}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	context.AfterFunc(c.ctx, func() { socket.Cut(ws.NetConn()) })
	ws.SetReadLimit(wire.MaxMessage)
	ws.SetPongHandler(func(string) error { return c.heard() })
	first, err := c.read()
	if err == nil && first.Welcome == nil {
		err = cmp.Or(first.Err(), fault.New(fault.Unavailable, "the node at %s sent no welcome", address))
	}
	if err != nil {
		c.cancel(err)
		return nil, err
	}
	c.welcome.Store(first.Welcome)
	return c, nil
}

func (c *channel) heard() error {
	return c.ws.SetReadDeadline(time.Now().Add(wire.Heartbeat + pongTimeout))
}

func (c *channel) read() (wire.Message, error) {
	_ = c.heard()
	_, encoded, err := c.ws.ReadMessage()
	if err != nil {
		return wire.Message{}, c.lost(err)
	}
	return wire.ParseMessage(encoded)
}

func (c *channel) lost(cause error) error {
	return fault.New(fault.Unavailable, "lost the connection to the node at %s: %w", c.address, cause)
}

// serve reads until the connection ends, passing to notify what is not a reply. It
// reports whether the node said goodbye.
func (c *channel) serve(notify func(wire.Message)) (goodbye bool, _ error) {
	var pinging sync.WaitGroup
	pinging.Go(c.ping)
	defer pinging.Wait()
	for c.ctx.Err() == nil {
		switch m, err := c.read(); {
		case err != nil:
			c.cancel(err)
		case m.Type == wire.TypeGoodbye:
			goodbye = true
			c.cancel(cmp.Or(m.Err(), c.lost(context.Canceled)))
		case m.Type == wire.TypeWelcome && m.Welcome != nil:
			c.welcome.Store(m.Welcome)
		case m.Type == wire.TypeReply || m.Type == wire.TypeChanged:
			c.deliver(m)
		default:
			notify(m)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, stale := range c.stale {
		stale.light()
	}
	c.stale = nil
	return goodbye, context.Cause(c.ctx)
}

func (c *channel) ping() {
	for range wait.Every(c.ctx, wire.Heartbeat) {
		_ = c.ws.WriteControl(websocket.PingMessage, nil, time.Now().Add(pongTimeout)) // the reader notices
	}
}

func (c *channel) deliver(m wire.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if reply := c.pending[m.ID]; m.Type == wire.TypeReply && reply != nil {
		delete(c.pending, m.ID)
		reply <- m
	}
	if stale := c.stale[m.Path.Key()]; m.Type == wire.TypeChanged && stale != nil {
		delete(c.stale, m.Path.Key())
		stale.light()
	}
}

// staleness returns a channel that closes when the node says that path has
// changed, or can no longer say.
func (c *channel) staleness(path string) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stale == nil {
		return c.ctx.Done()
	}
	if c.stale[path] == nil {
		c.stale[path] = &beacon{}
	}
	return c.stale[path].next()
}

func (c *channel) send(m wire.Message) {
	c.writing.Lock()
	defer c.writing.Unlock()
	_ = c.ws.SetWriteDeadline(time.Now().Add(requestTimeout))
	if err := c.ws.WriteMessage(websocket.TextMessage, m.Encode()); err != nil {
		c.cancel(c.lost(err))
	}
}

func (c *channel) request(ctx context.Context, m wire.Message) (wire.Message, error) {
	reply := make(chan wire.Message, 1)
	c.mu.Lock()
	c.lastID++
	m.ID, c.pending[c.lastID] = c.lastID, reply
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.pending, m.ID)
	}()
	c.send(m)
	timeout := time.NewTimer(requestTimeout)
	defer timeout.Stop()
	select {
	case answer := <-reply:
		return answer, answer.Err()
	case <-timeout.C:
		c.cancel(c.lost(context.DeadlineExceeded))
	case <-c.ctx.Done():
	case <-ctx.Done():
		return wire.Message{}, ctx.Err()
	}
	return wire.Message{}, context.Cause(c.ctx)
}
