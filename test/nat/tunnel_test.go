package nat_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"example.com/halfway/internal/natlab"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/test/nat/rig"
)

const (
	endpoint  = "office/echo"
	roundTrip = 40 * time.Millisecond
)

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

// expose serves an echo from host B.
func expose(r *rig.Rig, client testbed.Client, flags ...string) testbed.Service {
	return r.Move(client, natlab.B).Serve(append([]string{"expose", endpoint, r.Backend(natlab.B, echo)}, flags...)...)
}

// tunnel joins host A to an echo on host B.
func tunnel(r *rig.Rig) *rig.Consumer {
	expose(r, r.Node.Operator)
	return r.Connect(r.Node.Operator, natlab.A, endpoint)
}

// checkEchoes sends 100 kB on a new connection.
func checkEchoes(t *testing.T, consumer *rig.Consumer) {
	t.Helper()
	conn, sent := consumer.Dial(), make([]byte, 100_000)
	defer conn.Close()
	_, _ = rand.Read(sent)
	_ = conn.SetDeadline(time.Now().Add(testbed.Patience))
	_, _ = conn.Write(sent) // the read shows a failure
	_ = socket.CloseWrite(conn)
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("%d bytes of %d came back: %v", len(got), len(sent), err)
	}
}

// transfer streams random bytes through the echo, at a few megabytes a second.
type transfer struct {
	t    *testing.T
	stop chan struct{}
	done sync.WaitGroup

	sent, returned []byte // hashes, once done
	err            error

	mu       sync.Mutex // guards the rest
	received int
	stall    time.Duration // the longest since takeStall
}

func startTransfer(t *testing.T, conn net.Conn) *transfer {
	x := &transfer{t: t, stop: make(chan struct{})}
	x.done.Go(func() {
		hash := sha256.New()
		for {
			select {
			case <-time.After(10 * time.Millisecond):
				if _, err := io.CopyN(io.MultiWriter(conn, hash), rand.Reader, 24<<10); err != nil {
					return
				}
			case <-x.stop:
				x.sent = hash.Sum(nil)
				_ = socket.CloseWrite(conn)
				return
			}
		}
	})
	x.done.Go(func() {
		hash, buffer := sha256.New(), make([]byte, 64<<10)
		for x.err == nil {
			start := time.Now()
			_ = conn.SetReadDeadline(start.Add(testbed.Patience))
			n, err := conn.Read(buffer)
			x.err = err
			hash.Write(buffer[:n])
			x.mu.Lock()
			x.received, x.stall = x.received+n, max(x.stall, time.Since(start))
			x.mu.Unlock()
		}
		x.returned = hash.Sum(nil)
	})
	return x
}

// awaitProgress waits for more than any buffer on the way holds.
func (x *transfer) awaitProgress(when string) {
	x.t.Helper()
	received := func() int {
		x.mu.Lock()
		defer x.mu.Unlock()
		return x.received
	}
	goal := received() + 1<<20
	testbed.Eventually(x.t, "the transfer moves "+when, func() bool { return received() >= goal })
}

func (x *transfer) takeStall() (stall time.Duration) {
	x.mu.Lock()
	defer x.mu.Unlock()
	stall, x.stall = x.stall, 0
	return stall
}

func (x *transfer) finish() {
	x.t.Helper()
	close(x.stop)
	x.done.Wait()
	if x.err != io.EOF || !bytes.Equal(x.sent, x.returned) { //nolint:errorlint // readers return it bare
		x.t.Errorf("the transfer ended with %v after %d bytes; sent %x, got %x", x.err, x.received, x.sent, x.returned)
	}
}
