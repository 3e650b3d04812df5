package web

import (
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/halfway/internal/inspect"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestSlowCallersAreCut(t *testing.T) {
	t.Parallel()
	node, _ := startPortNode(t, 1, "--stall-timeout", "4s", "--port-idle-timeout", "4s")
	unread := make(chan struct{}, 2)
	url := node.Operator.Serve("expose", "app", "--public", "http://"+startTarget(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/endless" {
			_, _ = io.Copy(w, noise(1<<40))
			unread <- struct{}{}
		}
		mirror(w, r)
	})).Address
	port := node.Operator.Serve("expose", "echo", startRawTarget(t, echo), "--public").Address

	const posting = " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 24\r\n\r\n"
	slow := map[string]rawConn{
		"a silent caller":              dialFrom(t, "127.0.0.1", "tcp", node.Address),
		"half a header":                dialNode(t, node).send("GET /app/ HTTP/1.1\r\nHost: loc"),
		"a stalled body":               dialNode(t, node).send("POST /app/" + posting + "x"),
		"stalled chunks":               dialNode(t, node).send("POST /app/ HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"),
		"a stalled body to no one":     dialNode(t, node).send("POST /nothing" + posting),
		"an idle connection to a port": dialFrom(t, "127.0.0.1", "tcp", port),
	}
	for _, client := range callers(node) {
		defer assert.Must(client.Get(url + "endless"))(t).Body.Close()
	}
	// These are slower in all than any limit, but never stall.
	trickle, chat := dialNode(t, node).send("POST /app/"+posting), dialFrom(t, "127.0.0.1", "tcp", port)
	for range 24 {
		time.Sleep(500 * time.Millisecond)
		trickle.send("x")
		assert.Equal(t, "a connection in use", chat.send("hello\n").line(), "hello")
	}
	assert.Equal(t, "a trickled body", mirrored(t, trickle.answer()).Body, strings.Repeat("x", 24))
	for what, conn := range slow {
		_ = conn.awaitEnd(what)
	}
	testbed.Eventually(t, "callers who do not read are cut", func() bool { return len(unread) == 2 })
}

func TestAFloodDisplacesOnlyItself(t *testing.T) {
	t.Parallel()
	const limit = 40
	node, _ := startPortNode(t, 1, "--max-callers", fmt.Sprint(limit))
	var held atomic.Int64
	url := node.Operator.Serve("expose", "app", "--public", "http://"+startTarget(t, func(w http.ResponseWriter, r *http.Request) {
		held.Add(1)
		defer held.Add(-1)
		if mirror(w, r); r.URL.Path == "/endless" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	})).Address
	port := node.Operator.Serve("expose", "echo", startRawTarget(t, echo), "--public").Address
	const request = "GET /app/ HTTP/1.1\r\nHost: localhost\r\n\r\n"
	shell, browser := dialFrom(t, "127.0.0.2", "tcp", port), dialFrom(t, "127.0.0.2", "tcp", node.Address)
	bystandersAreServed := func() {
		t.Helper()
		assert.Equal(t, "an old connection", shell.send("hello\n").line(), "hello")
		mirrored(t, browser.send(request).answer())
		for _, ip := range []string{"127.0.0.3", "127.0.0.1"} {
			mirrored(t, dialFrom(t, ip, "tcp", node.Address).send(request).answer())
		}
	}
	bystandersAreServed()
	baseline := node.Descriptors()

	http2 := callers(node)["HTTP/2.0"]
	for _, flood := range []func(){
		func() { dialFrom(t, "127.0.0.1", "tcp", port).send("hello\n").line() },
		func() { dialFrom(t, "127.0.0.1", "tcp", node.Address).send(request).answer() },
		func() {
			conn := dialFrom(t, "127.0.0.1", "tcp", node.Address).send(strings.Replace(request, "/ ", "/endless ", 1))
			conn.response()
			conn.send("G") // with a next request begun, net/http no longer watches the connection
		},
		func() {
			// It fails when the connection's own seat is the one taken.
			if response, err := http2.Get(url + "endless"); err == nil {
				t.Cleanup(func() { _ = response.Body.Close() })
			}
		},
	} {
		before := metric(node, "halfway_public_callers_evicted_total")
		for range 5 * limit {
			flood()
		}
		bystandersAreServed()
		assert.Equal(t, "nothing was evicted", metric(node, "halfway_public_callers_evicted_total") == before, false)
		testbed.Eventually(t, "the node holds no more than its limit", func() bool { return node.Descriptors() < baseline+limit+20 && held.Load() <= limit })
	}
}

// noise returns the same bytes for the same size.
func noise(size int64) io.Reader {
	block := make([]byte, 1<<16+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block)
	return io.LimitReader(&cycle{block: block}, size)
}

type cycle struct {
	block []byte
	at    int
}

func (c *cycle) Read(b []byte) (int, error) {
	n := copy(b, c.block[c.at:])
	c.at = (c.at + n) % len(c.block)
	return n, nil
}

func checksum(r io.Reader) string {
	hash := crc32.NewIEEE()
	size, err := io.Copy(hash, r)
	return fmt.Sprint(size, hash.Sum32(), err)
}

// One upload has a length and the other is chunked. The inspector is on for both.
func TestHugeAndManyRequestsInBoundedMemory(t *testing.T) {
	t.Parallel()
	const huge, many = 1 << 30, 10_000
	const memory = huge / 4 // nearly all of which is for the link's window
	node := testbed.StartNode(t)
	expose := node.Operator.Serve("expose", "app", "--public", "--inspect", "--inspect-address", "0", "--inspect-memory", "2MiB",
		"http://"+startTarget(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, checksum(r.Body)) }))
	client := node.HTTP()
	var senders sync.WaitGroup
	for range 10 {
		senders.Go(func() {
			body := strings.Repeat("small", 400)
			for range many / 10 {
				assert.Equal(t, "a small request", testbed.Fetch(t, client, http.MethodPost, expose.Address, body).Body, checksum(strings.NewReader(body)))
			}
		})
	}
	senders.Wait()
	for _, length := range []int64{huge, -1} {
		request := assert.Must(http.NewRequest(http.MethodPut, expose.Address, noise(huge)))(t)
		request.ContentLength = length
		response := assert.Must(client.Do(request))(t)
		assert.Equal(t, "the checksum", string(assert.Must(io.ReadAll(response.Body))(t)), checksum(noise(huge)))
		_ = response.Body.Close()
	}
	for _, p := range []*testbed.Process{node.Process, expose.Process} {
		if peak := p.Memory("VmHWM"); peak > memory {
			t.Errorf("%s took %d MiB", p, peak>>20)
		}
	}

	kept := testbed.JSON[inspect.Listing](node.Operator, "inspect", "list")
	if kept.Used > 2<<20 || kept.Used < 1<<20 || kept.Exchanges[0].ID != many+2 {
		t.Errorf("the inspector holds %d bytes, and its newest is %d", kept.Used, kept.Exchanges[0].ID)
	}
	last := fmt.Sprint(many + 2)
	assert.Contains(t, node.Operator.Run("inspect", "show", last), "[cut: 65536 of 1073741824 bytes were kept]")
	refused(t, node.Operator, 1, "too large to keep whole", "inspect", "replay", last)
	refused(t, node.Operator, 1, "made room", "inspect", "show", "1")
}
