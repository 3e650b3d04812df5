package frames

import (
	"errors"
	"sync"
	"time"

	"example.com/halfway/internal/socket"
)

const (
	// linger is how long a peer has to take the last frames and end its side.
	linger = 5 * time.Second
	// piece is the largest frame that is passed whole. A longer one goes in fragments.
	piece = writeBuffer - maxHeader
)

// Join passes frames both ways until each side has sent its close frame or failed,
// and closes both. A failure of one side is a failure at the other. If idle is
// not 0, both are cut when no frame has passed for that long.
func Join(a, b *Conn, idle time.Duration) {
	closeBoth := func() {
		a.Close()
		b.Close()
	}
	defer closeBoth()
	moved := func() {}
	if idle > 0 {
		timer := time.AfterFunc(idle, closeBoth)
		defer timer.Stop()
		moved = func() { timer.Reset(idle) }
	}
	var other sync.WaitGroup
	defer other.Wait()
	other.Go(func() { pass(a, b, moved) })
	pass(b, a, moved)
}

func pass(to, from *Conn, moved func()) {
	// Closing a socket that has unread bytes would lose those that it has yet to send.
	wrapUp := sync.OnceFunc(func() { _ = from.conn.SetDeadline(time.Now().Add(linger)) })
	to.onBreak.Store(&wrapUp)
	check := func(err error) {
		if err != nil {
			wrapUp()
		}
	}
	// Frames that arrive together leave together.
	from.beforeWait = func() { check(to.Send()) }
	for {
		op, err := from.nextFrame()
		for first := true; err == nil && (first || from.remaining > 0); first, op = false, Continuation {
			buffer := from.pool.Get(int(min(from.remaining, piece)))
			if err = from.readPayload(buffer.Bytes); err == nil {
				moved()
				check(to.queue(Frame{op, from.unfinished || from.remaining > 0, buffer.Bytes}))
			}
			from.pool.Put(buffer)
		}
		if closure, ok := errors.AsType[*Closure](err); ok {
			_ = to.Send(Frame{Opcode: opClose, Payload: closure.payload}) // the other direction notices
			return
		}
		if err != nil {
			from.Close()
			_ = to.Send()
			_ = to.conn.SetDeadline(time.Now().Add(linger))
			_ = socket.CloseWrite(to.conn)
			return
		}
	}
}
