package port

import (
	"bytes"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/wire"
)

// caller is a connection that has said all that it is going to.
type caller struct {
	net.Conn
	says  io.Reader
	heard bytes.Buffer
	from  string
}

func (c *caller) Read(b []byte) (int, error)  { return c.says.Read(b) }
func (c *caller) Write(b []byte) (int, error) { return c.heard.Write(b) }
func (c *caller) Close() error                { return nil }
func (c *caller) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(c.from))
}

const near, far = "[::ffff:127.0.0.1]:1", "192.0.2.1:1"

// greeted returns which handler got the connection, and all that it could read.
func greeted(t *testing.T, first []byte, from string) (handler string, got []byte, answer string) {
	take := func(name string, conn net.Conn) {
		rest, _ := io.ReadAll(conn)
		handler, got = name, append(got, rest...)
	}
	p := &Port{
		TLS: &tls.Config{}, Plaintext: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}, Audit: slog.New(slog.DiscardHandler),
		HTTP: func(conn net.Conn) { take("HTTP", conn) },
		AMQP: func(conn net.Conn, _ string) { take("AMQP", conn) },
		Ticket: func(conn net.Conn, ticket wire.Ticket) {
			got = append([]byte(wire.TicketMagic), ticket[:]...)
			take("ticket", conn)
		},
	}
	conn := &caller{says: bytes.NewReader(first), from: from}
	if serve, err := p.greet(t.Context(), conn, crowd.New(1).Admit("default", crowd.Party{}, func() {})); err == nil {
		serve()
	}
	return handler, got, conn.heard.String()
}

func TestFirstBytesChooseTheHandler(t *testing.T) {
	ticket := wire.TicketMagic + strings.Repeat("t", len(wire.Ticket{}))
	for _, c := range []struct{ first, from, handler, answer string }{
		{"GET / HTTP/1.1\r\n\r\n", near, "HTTP", ""},
		{"GET / HTTP/1.1\r\n\r\n", far, "", plainHTTPRefusal},
		{"AMQP\x03\x01\x00\x00", near, "AMQP", ""},
		{"AMQP\x03\x01\x00\x00", far, "", plainAMQPRefusal},
		{ticket + "and then TLS", far, "ticket", ""},
		{ticket[:len(ticket)-1], near, "", ""},
		{"GE", near, "", ""},
	} {
		if handler, _, answer := greeted(t, []byte(c.first), c.from); handler != c.handler || answer != c.answer {
			t.Errorf("%q from %s went to %q, and was answered %q", c.first, c.from, handler, answer)
		}
	}
}

func TestNewcomersUndoOnlyAHandshakeThatHasStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const seats = 4
		p, arrivals := &Port{TLS: &tls.Config{}, Greeting: crowd.New(seats), Log: slog.New(slog.DiscardHandler)}, NewHandoff(&net.TCPAddr{})
		go p.Serve(t.Context(), arrivals)
		defer arrivals.Close()
		arrive := func() net.Conn {
			ours, theirs := net.Pipe()
			arrivals.Give(theirs)
			synctest.Wait()
			return ours
		}
		begun := arrive()
		survives := func(more string) bool {
			for range 3 * seats {
				arrive()
			}
			_, err := io.WriteString(begun, more)
			return err == nil
		}
		_, _ = io.WriteString(begun, "\x16\x03\x01\x01") // a record begins
		synctest.Wait()
		if !survives("\x00") {
			t.Error("a handshake that had just begun was cut")
		}
		if time.Sleep(handshakeGrace + time.Millisecond); survives("\x01") {
			t.Error("a handshake that had stalled kept its seat")
		}
	})
}

func FuzzSniffing(f *testing.F) {
	for _, seed := range []string{"GET / HTTP/1.1\r\n", "AMQP\x00\x01\x00\x00", "\x16\x03\x01\x00\x04\x01\x00\x00\x00", wire.TicketMagic + strings.Repeat("t", 30)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, first []byte) {
		for _, from := range []string{near, far} {
			handler, got, _ := greeted(t, first, from)
			if handler != "" && !bytes.Equal(got, first) || from == far && handler != "" && handler != "ticket" {
				t.Fatalf("from %s, %q reached the handler for %s as %q", from, first, handler, got)
			}
		}
	})
}
