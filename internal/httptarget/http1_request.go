package httptarget

import (
	"bufio"
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/socket"
)

// writeHead leaves any error in w.
func writeHead(w *bufio.Writer, request *httplink.Request, host string) {
	b := append(append(w.AvailableBuffer(), request.Method...), ' ')
	for _, c := range []byte(request.URI) {
		const hex = "0123456789ABCDEF"
		if c <= ' ' {
			b = append(b, '%', hex[c>>4], hex[c&15])
		} else {
			b = append(b, c)
		}
	}
	b = appendField(append(b, " HTTP/1.1\r\n"...), "Host", host)
	header := request.Header
	if request.Length < 0 {
		b = appendField(b, "Transfer-Encoding", "chunked")
	} else if request.Length > 0 || header["Content-Length"] != nil || expectsBody(request.Method) {
		b = appendField(b, "Content-Length", strconv.FormatInt(request.Length, 10))
	}
	if header["Upgrade"] != nil {
		b = appendField(b, "Connection", "Upgrade")
	}
	_, _ = w.Write(appendFields(b, header))
}

func expectsBody(method string) bool {
	return method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch
}

func appendField(b []byte, name, value string) []byte {
	return append(append(append(append(b, name...), ": "...), value...), "\r\n"...)
}

// appendFields ends a head or a trailer. It leaves out what would change the framing.
func appendFields(b []byte, header http.Header) []byte {
	for name, values := range header {
		if name == "Host" || name == "Content-Length" || name == "Transfer-Encoding" || !httpguts.ValidHeaderFieldName(name) {
			continue
		}
		for _, value := range values {
			if strings.IndexByte(value, '\n') < 0 && strings.IndexByte(value, '\r') < 0 {
				b = appendField(b, name, value)
			}
		}
	}
	return append(b, "\r\n"...)
}

// bodySink runs the response timeout only during a write: a slow caller is not the
// target's fault.
type bodySink struct {
	conn    *conn
	pool    *socket.Pool
	chunked bool
}

func (s bodySink) Write(b []byte) (int, error) {
	out := s.conn.out
	if s.chunked {
		size := append(strconv.AppendInt(out.AvailableBuffer(), int64(len(b)), 16), "\r\n"...)
		return len(b), s.wrote(httplink.WriteFramed(out, s.pool, size, b, "\r\n"))
	}
	n, err := out.Write(b)
	return n, s.wrote(err)
}

func (s bodySink) Flush() error { return s.wrote(s.conn.out.Flush()) }

func (s bodySink) wrote(err error) error {
	s.conn.await(err != nil)
	return err
}

func (c *conn) sendBody(pool *socket.Pool, request *httplink.Request) error {
	readErr, writeErr := httplink.Copy(pool, bodySink{c, pool, request.Length < 0}, request.Body)
	if readErr != nil {
		socket.Reset(c.Conn, readErr) // after a failed write there may still be a response to read
	}
	if err := cmp.Or(readErr, writeErr); err != nil {
		return err
	}
	if request.Length < 0 {
		_, _ = c.out.Write(appendFields([]byte("0\r\n"), request.Body.Trailer())) // the error sticks
	}
	defer c.await(true)
	return c.out.Flush()
}
