package httplink

import (
	"io"
	"net"

	"example.com/halfway/internal/socket"
)

const (
	smallRead = 4 << 10
	largeRead = 127 << 10 // which leaves room for framing
)

// Sink is where Copy writes.
type Sink interface {
	io.Writer
	Flush() error
}

// Copy passes a body on without delay, but in as few writes as that allows. It leaves
// the last bytes unflushed. A large buffer is held only while data is plentiful.
func Copy(pool *socket.Pool, to Sink, from Body) (readErr, writeErr error) {
	for size := smallRead; ; {
		if !from.Ready() {
			if err := to.Flush(); err != nil {
				return nil, err
			}
		}
		buffer, err := readWhileReady(pool, from, size)
		if len(buffer.Bytes) > 0 {
			_, writeErr = to.Write(buffer.Bytes)
		}
		if size = smallRead; len(buffer.Bytes) >= smallRead/2 {
			size = largeRead
		}
		if pool.Put(buffer); err == io.EOF || writeErr != nil { //nolint:errorlint // readers return it bare
			return nil, writeErr
		}
		if err != nil {
			return err, nil
		}
	}
}

// readWhileReady joins the pieces in which TLS and frames hand over what has arrived.
func readWhileReady(pool *socket.Pool, from Body, size int) (*socket.Buffer, error) {
	buffer := pool.Get(size)
	total, err := from.Read(buffer.Bytes)
	for err == nil && total < largeRead && from.Ready() {
		if full := buffer; total == len(full.Bytes) {
			buffer = pool.Get(largeRead)
			copy(buffer.Bytes, full.Bytes)
			pool.Put(full)
		}
		var n int
		n, err = from.Read(buffer.Bytes[total:])
		total += n
	}
	buffer.Bytes = buffer.Bytes[:total]
	return buffer, err
}

// BodyArrived reports whether more waits on an HTTP/1 connection than could be framing
// alone, or the start of a TLS record.
func BodyArrived(conn net.Conn, encrypted bool) bool {
	const chunkFraming, record = 64, 17 << 10
	if encrypted {
		return socket.Arrived(conn) > record
	}
	return socket.Arrived(conn) > chunkFraming
}
