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
	"time"

	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/test/tools/tunnelload/load"
)

// holdTunnel keeps the same connections busy from start to end, and returns its connect agent.
func (r *rig) holdTunnel(carrier string, flags ...string) *agent {
	var backend *load.Backend
	assert.OK(r.T, r.on(listenerHost, func() (err error) {
		backend, err = load.Serve("127.0.0.1:0")
		return err
	}))
	r.Cleanup(func() { backend.Close() })
	connect := r.addTunnel("held/"+carrier, backend.Addr(), false, flags...)
	var holding *load.Holding
	assert.OK(r.T, r.on(consumerHost, func() (err error) {
		holding, err = load.Hold(r.working, connect.Address, testbed.Patience, 100*time.Millisecond)
		return err
	}))
	testbed.Eventually(r, "the tunnel is on its carrier", func() bool { return carrierOf(connect) == carrier })
	r.workers.Go(func() {
		if _, err := holding.Wait(); err != nil {
			r.Errorf("the %s tunnel: %v", carrier, err)
		}
	})
	r.works = append(r.works, work{name: carrier + " tunnel", progress: holding.Verified})
	return connect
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
	var target *net.TCPListener
	assert.OK(r.T, r.on(listenerHost, func() (err error) {
		target, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		return err
	}))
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
		var conn net.Conn
		err := r.on(consumerHost, func() (err error) {
			conn, err = net.Dial("tcp", address)
			return err
		})
		return err == nil && r.exchange("the caller of the "+name, conn.(*net.TCPConn), true)
	})
}

// transfer makes short connections through processes that get killed.
func (r *rig) transfer(flags ...string) {
	r.transferThrough("mortal tunnel", r.addTunnel("mortal", r.transferTarget("mortal tunnel"), true, flags...).Address)
	if r.postgres == nil && r.lab == nil {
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
