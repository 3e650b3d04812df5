// Package frames is the server's side of a WebSocket (RFC 6455), frame by frame.
//
// A relay needs what a library of messages hides. Azure's clients half-close with a
// close frame and read on, and take an empty fragment for the end of a stream, so
// frames must pass as they are, and as soon as they arrive.
package frames

import (
	"bufio"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/socket"
)

// Opcode is a frame's type.
type Opcode byte

// The opcodes.
const (
	Continuation Opcode = 0
	Text         Opcode = 1
	Binary       Opcode = 2
	opClose      Opcode = 8
	opPing       Opcode = 9
	opPong       Opcode = 10
)

// Status codes of a close frame.
const (
	StatusNormal    = 1000
	StatusGoingAway = 1001
	StatusPolicy    = 1008
)

// A frame is:
//
//	FIN, three reserved bits, opcode (1) | masked bit, length (1) | longer length (0, 2 or 8) | mask (0 or 4) | payload
const (
	finBit, reservedBits, opcodeBits = 0x80, 0x70, 0x0f
	maskedBit                        = 0x80
	length16, length64               = 126, 127
	maxHeader                        = 10 // of a frame that is not masked
	maxControl                       = 125
)

const (
	// PingInterval keeps a quiet connection open through NATs and balancers.
	PingInterval = 20 * time.Second

	readBuffer  = 4 << 10
	writeBuffer = 64 << 10
)

// Conn is a WebSocket that was accepted. One goroutine may read, and any may write.
type Conn struct {
	// OnPong, if set before the first read, is called by the reader for each pong.
	OnPong func()

	conn net.Conn
	pool *socket.Pool

	// The reader's.
	in         *bufio.Reader
	silence    time.Duration
	beforeWait func()
	remaining  int64 // of the current frame's payload
	mask       [4]byte
	unfinished bool // the current message has more frames

	writers   atomic.Int32 // those that wait for writing
	writing   sync.Mutex
	out       *socket.Buffer // nil when nothing is queued
	closeSent bool
	failed    error

	pinger  *time.Timer
	pong    atomic.Pointer[[]byte] // owed
	onBreak atomic.Pointer[func()]
	closed  atomic.Bool
}

// IsUpgrade reports whether r asks for a WebSocket.
func IsUpgrade(r *http.Request) bool {
	return httpguts.HeaderValuesContainsToken(r.Header["Upgrade"], "websocket")
}

// Check refuses a request that Accept cannot answer.
func Check(r *http.Request) error {
	const keyLength = 16
	key, _ := base64.StdEncoding.DecodeString(r.Header.Get("Sec-WebSocket-Key"))
	if !IsUpgrade(r) || r.Method != http.MethodGet || r.ContentLength != 0 || r.Header.Get("Sec-WebSocket-Version") != "13" || len(key) != keyLength {
		return fault.New(fault.Invalid, "this address takes only WebSockets of version 13, over HTTP/1.1")
	}
	return nil
}

// Protocols returns the subprotocols that a handshake names.
func Protocols(header http.Header) []string {
	return strings.FieldsFunc(strings.Join(header.Values("Sec-WebSocket-Protocol"), ","), func(r rune) bool { return !httpguts.IsTokenRune(r) })
}

// Handshake answers a request that passed Check, with no extension, and returns
// the bare connection. protocol may be empty.
func Handshake(w http.ResponseWriter, r *http.Request, protocol string) (net.Conn, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	digest := sha1.Sum([]byte(r.Header.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	answer := "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: " + base64.StdEncoding.EncodeToString(digest[:])
	if protocol != "" {
		answer += "\r\nSec-WebSocket-Protocol: " + protocol
	}
	if _, err := conn.Write([]byte(answer + "\r\n\r\n")); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	early := make([]byte, buffered.Reader.Buffered())
	_, _ = buffered.Read(early) // it is all at hand
	return &socket.Prefixed{Conn: conn, Prefix: early}, nil
}

// Accept is Handshake and New.
func Accept(w http.ResponseWriter, r *http.Request, protocol string, pool *socket.Pool) (*Conn, error) {
	conn, err := Handshake(w, r, protocol)
	if err != nil {
		return nil, err
	}
	return New(conn, pool), nil
}

// New takes over a connection whose handshake is done.
func New(conn net.Conn, pool *socket.Pool) *Conn {
	c := &Conn{conn: conn, pool: pool}
	c.in = bufio.NewReaderSize(source{c}, readBuffer)
	c.writing.Lock()
	defer c.writing.Unlock()
	c.pinger = time.AfterFunc(PingInterval, c.keepAlive)
	return c
}

// Close cuts the connection. Without a close frame before it, the peer sees a failure.
func (c *Conn) Close() {
	c.closed.Store(true)
	c.pinger.Stop()
	socket.Cut(c.conn)
}
