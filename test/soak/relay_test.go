//go:build linux && amd64

package soak_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/test/tools/tunnelload/load"
)

// holdTunnels keeps the same connections busy from start to end, on each carrier.
func (r *rig) holdTunnels() {
	backend, err := load.Serve("127.0.0.1:0")
	assert.OK(r.T, err)
	r.Cleanup(func() { backend.Close() })
	for _, carrier := range [][]string{{"spliced", "--no-direct"}, {"websocket", "--no-direct", "--transport", "websocket"}, {"direct"}} {
		name := carrier[0]
		connect := r.addTunnel("held/"+name, backend.Addr(), false, carrier[1:]...)
		holding, err := load.Hold(r.working, connect.Address, testbed.Patience, 100*time.Millisecond)
		assert.OK(r.T, err)
		// Not Event: asking for the baseline may have passed over it.
		testbed.Eventually(r, "the tunnel is on its carrier", func() bool { return strings.Contains(connect.Output(), `":"`+name+`"`) })
		r.workers.Go(func() {
			if _, err := holding.Wait(); err != nil {
				r.Errorf("the %s tunnel: %v", name, err)
			}
		})
		r.works = append(r.works, work{name + " tunnel", holding.Verified, func() {}})
	}
}

// A transfer does not tell its length, so only the way it ends says that it is whole.
const transferChunks, chunkSize = 8, 8 << 10

func chunk(i int) []byte {
	b := make([]byte, chunkSize)
	_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(b)
	return b
}

// writeTransfer is slow, so that faults find transfers under way.
func writeTransfer(w io.Writer) error {
	for i := range transferChunks {
		if _, err := w.Write(chunk(i)); err != nil {
			return err
		}
		if flusher, ok := w.(http.Flusher); ok {
			flusher.Flush()
		}
		time.Sleep(20 * time.Millisecond)
	}
	return nil
}

// readTransfer reports whether one arrived whole. It may fail, but not mislead.
func (r *rig) readTransfer(where string, from io.Reader) bool {
	var want []byte
	for i := range transferChunks {
		want = append(want, chunk(i)...)
	}
	got, err := io.ReadAll(from)
	if !bytes.HasPrefix(want, got) {
		r.Errorf("%s: wrong bytes", where)
	} else if err == nil && len(got) < len(want) {
		r.Errorf("%s, at %s: a cut looked like a clean end, after %d bytes", where, time.Now().Format(time.TimeOnly), len(got))
	}
	return err == nil
}

// exchange sends a transfer and receives one, in either order. The socket tells of a
// reset only once, so it is never read after a write has failed.
func (r *rig) exchange(where string, conn *net.TCPConn, sendFirst bool) bool {
	conn.SetDeadline(time.Now().Add(testbed.Patience))
	steps := []func() bool{
		func() bool { return r.readTransfer(where, conn) },
		func() bool { return writeTransfer(conn) == nil && conn.CloseWrite() == nil },
	}
	if sendFirst {
		slices.Reverse(steps)
	}
	if !steps[0]() || !steps[1]() {
		socket.Reset(conn, nil)
		return false
	}
	return conn.Close() == nil
}

func (r *rig) transferTarget(name string) string {
	target, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	assert.OK(r.T, err)
	r.Cleanup(func() { target.Close() })
	go func() {
		for {
			conn, err := target.AcceptTCP()
			if err != nil {
				return
			}
			go r.exchange("the target of the "+name, conn, false)
		}
	}()
	return target.Addr().String()
}

func (r *rig) transferThrough(name, address string) {
	r.repeat(name, func(*rand.Rand) bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && r.exchange("the caller of the "+name, conn.(*net.TCPConn), true)
	})
}

// transfer makes short connections through processes that get killed.
func (r *rig) transfer() {
	r.transferThrough("mortal tunnel", r.addTunnel("mortal", r.transferTarget("mortal tunnel"), true, "--no-direct").Address)
	if r.postgres == nil {
		port := strconv.Itoa(r.publicPort)
		r.addAgent(r.listeners, true, "expose", "port", r.transferTarget("public port"), "--public", "--port", port)
		r.transferThrough("public port", "127.0.0.1:"+port)
	}
}

// browse sends and fetches chunked bodies through an HTTP endpoint.
func (r *rig) browse() {
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !r.readTransfer("the HTTP target", request.Body) || writeTransfer(w) != nil {
			panic(http.ErrAbortHandler)
		}
	}))
	r.Cleanup(target.Close)
	const linkGoroutines = 6 // each node keeps its link for a while
	r.addAgent(r.listeners, true, "expose", "web", target.URL, "--public").baseline.goroutines += linkGoroutines * len(r.nodes)
	patient := &http.Client{Transport: r.web.Transport, Timeout: testbed.Patience}
	r.repeat("HTTP", func(random *rand.Rand) bool {
		body, upload := io.Pipe()
		defer body.Close()
		go func() { upload.CloseWithError(writeTransfer(upload)) }()
		response, err := patient.Post(pick(random, r.urls)+"web/", "application/octet-stream", body)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK && r.readTransfer("the HTTP caller", response.Body)
	})
}
