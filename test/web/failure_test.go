package web

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestNoListenerAndNoTarget(t *testing.T) {
	t.Parallel()
	node, closed := testbed.StartNode(t), testbed.FreeAddress(t)
	expose := node.Operator.Serve("expose", "app", "http://"+closed, "--public")
	answer := get(t, node.HTTP(), expose.Address)
	assert.Equal(t, "no target", answer.Status, http.StatusBadGateway)
	assert.Contains(t, answer.Body, "check that the service is running")
	assert.Equal(t, "the target's address is told", strings.Contains(answer.Body, closed), false)
	expose.AwaitLog(closed)

	expose.Stop()
	assert.Equal(t, "after a goodbye", get(t, node.HTTP(), expose.Address).Status, http.StatusNotFound)

	node.Operator.Serve("expose", "app", "http://"+closed, "--public").Kill()
	answer = get(t, node.HTTP(), expose.Address)
	assert.Equal(t, "after a crash", answer.Status, http.StatusBadGateway)
	assert.Contains(t, answer.Body, "listener")
}

func TestResponseTimeout(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	target := startTarget(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch r.URL.Path {
		case "/late":
			<-r.Context().Done()
		case "/long":
			_ = http.NewResponseController(w).Flush()
			time.Sleep(3 * time.Second)
		default:
			time.Sleep(500 * time.Millisecond)
		}
		fmt.Fprint(w, "done")
	})
	var cases sync.WaitGroup
	for _, scheme := range []string{"http", "h2c"} {
		url := node.Operator.Serve("expose", scheme, scheme+"://"+target, "--public", "--response-timeout", "2s").Address
		cases.Go(func() { assert.Equal(t, "in time", get(t, node.HTTP(), url).Body, "done") })
		cases.Go(func() { assert.Equal(t, "a long body", get(t, node.HTTP(), url+"long").Body, "done") })
		for _, body := range []string{"", "body"} {
			cases.Go(func() {
				late := testbed.Fetch(t, node.HTTP(), http.MethodPost, url+"late", body)
				assert.Equal(t, "too late", late.Status, http.StatusGatewayTimeout)
				assert.Contains(t, late.Body, "--response-timeout")
			})
		}
		cases.Go(func() {
			conn := dialNode(t, node).send("PUT /" + scheme + " HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
			time.Sleep(3 * time.Second)
			assert.Equal(t, "a slow upload", conn.send("0\r\n\r\n").answer().Body, "done")
		})
	}
	cases.Wait()
	refused(t, node.Operator, 2, "--response-timeuot", "expose", "x", "http://"+target, "--response-timeuot", "1s")
}

func TestACutNeverLooksComplete(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	uploads, left := make(chan error, 1), make(chan struct{}, 1)
	target := startTarget(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/length" {
			w.Header().Set("Content-Length", "100")
		}
		_ = http.NewResponseController(w).EnableFullDuplex()
		fmt.Fprint(w, "part")
		_ = http.NewResponseController(w).Flush()
		switch r.URL.Path {
		case "/upload":
			_, err := io.Copy(io.Discard, r.Body)
			uploads <- err
		case "/endless":
			<-r.Context().Done()
			left <- struct{}{}
		default:
			panic(http.ErrAbortHandler)
		}
	})
	begin := func(client *http.Client, url string) io.ReadCloser {
		body := assert.Must(client.Get(url))(t).Body
		assert.Must(io.ReadFull(body, make([]byte, len("part"))))(t)
		return body
	}
	cutShort := func(what string, body io.Reader) {
		t.Helper()
		if _, err := io.ReadAll(body); err == nil {
			t.Errorf("%s looked complete", what)
		}
	}
	for _, scheme := range []string{"http", "h2c"} {
		expose := node.Operator.Serve("expose", scheme, scheme+"://"+target, "--public", "--drain-timeout", "100ms")
		var endless []io.Reader
		for proto, client := range callers(node) {
			for _, path := range []string{"length", "chunks"} {
				cutShort(fmt.Sprint(proto, " to ", scheme, " with ", path), begin(client, expose.Address+path))
			}
			begin(client, expose.Address+"endless").Close()
			<-left // the target hears that its caller has gone
			endless = append(endless, begin(client, expose.Address+"endless"))
		}
		cutShort("HTTP/1.0 to "+scheme, dialNode(t, node).send("GET /"+scheme+"/chunks HTTP/1.0\r\n\r\n").response().Body)

		conn := dialNode(t, node).send("PUT /" + scheme + "/upload HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
		conn.response()
		if conn.Close(); <-uploads == nil {
			t.Error("a cut upload looked complete to", scheme)
		}

		expose.Stop()
		for _, body := range endless {
			cutShort("a response whose listener stopped", body)
			<-left
		}
	}
}

// A target may close a kept connection at any time, or die with a request in hand.
func TestNoRequestRunsTwice(t *testing.T) {
	t.Parallel()
	var fatal atomic.Int64
	closed := make(chan struct{})
	target := startRawTarget(t, func(conn *net.TCPConn) {
		for in := bufio.NewReader(conn); ; {
			r, err := http.ReadRequest(in)
			if err != nil {
				return
			}
			if r.URL.Path == "/fatal" {
				fatal.Add(1)
				return
			}
			if fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"); r.URL.Path == "/last" {
				conn.Close()
				closed <- struct{}{}
			}
		}
	})
	node := testbed.StartNode(t)
	url, client := node.Operator.Serve("expose", "app", "http://"+target, "--public").Address, node.HTTP()
	for i, method := range []string{http.MethodGet, http.MethodPost} {
		assert.Equal(t, "the last on a connection", get(t, client, url+"last").Status, http.StatusOK)
		<-closed
		assert.Equal(t, "the next", testbed.Fetch(t, client, method, url, "").Status, http.StatusOK)
		assert.Equal(t, "a fatal request", testbed.Fetch(t, client, method, url+"fatal", "", "Idempotency-Key", "1").Status, http.StatusBadGateway)
		assert.Equal(t, "runs", fatal.Load(), int64(i+1))
	}
}

func TestRollingRestartUnderPosts(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	var runs sync.Map
	var served [2]atomic.Int64
	var targets [2]string
	var listeners [2]testbed.Service
	start := func(i int) {
		listeners[i] = node.Operator.Serve("expose", "api", "http://"+targets[i], "--public", "--shared")
	}
	for i := range targets {
		targets[i] = startTarget(t, func(w http.ResponseWriter, r *http.Request) {
			id, _ := io.ReadAll(r.Body)
			if _, again := runs.LoadOrStore(string(id), true); again {
				t.Errorf("request %s ran twice", id)
			}
			served[i].Add(1)
			time.Sleep(5 * time.Millisecond)
			w.Write(id)
		})
		start(i)
	}

	ctx, stop := context.WithCancel(t.Context())
	var posting sync.WaitGroup
	defer posting.Wait()
	defer stop()
	var next atomic.Int64
	post := func(client *http.Client, url string) {
		for ctx.Err() == nil {
			id := strconv.FormatInt(next.Add(1), 10)
			// Of a reader that it cannot rewind, the client makes no second attempt.
			response, err := client.Post(url, "text/plain", io.MultiReader(strings.NewReader(id)))
			if err != nil {
				t.Errorf("%s: %v", url, err)
				return
			}
			body, err := io.ReadAll(response.Body)
			if response.Body.Close(); err != nil || string(body) != id {
				t.Errorf("%s: %s %q %v", url, response.Status, body, err)
				return
			}
		}
	}
	local := node.Operator.Serve("connect", "api", "--no-direct").Ready["url"]
	for range 3 {
		for _, client := range callers(node) {
			posting.Go(func() { post(client, node.URL("/api/")) })
		}
		posting.Go(func() { post(node.HTTP(), local) })
	}
	awaitTraffic := func(i int) {
		before := served[i].Load()
		testbed.Eventually(t, "a listener gets requests", func() bool { return served[i].Load() > before+20 || t.Failed() })
	}
	for turn := range 4 {
		i := turn % 2
		awaitTraffic(i)
		began := time.Now()
		assert.Equal(t, "the exit status", listeners[i].Stop(), 0)
		if took := time.Since(began); took > 9*time.Second {
			t.Errorf("the drain took %s, so something kept it waiting", took)
		}
		awaitTraffic(1 - i)
		start(i)
	}
}

func TestSharedListenerWithoutTargetIsPassedOver(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	node.Operator.Serve("expose", "api", "http://"+testbed.FreeAddress(t), "--public", "--shared")
	node.Operator.Serve("expose", "api", "http://"+startTarget(t, mirror), "--public", "--shared")
	for client, i := node.HTTP(), 0; i < 20; i++ {
		assert.Equal(t, "the body", mirrored(t, testbed.Fetch(t, client, http.MethodPost, node.URL("/api"), "once")).Body, "once")
	}
	refused(t, node.Operator, 1, "other settings", "expose", "api", "http://localhost:1", "--shared")
	refused(t, node.Operator, 1, "other settings", "expose", "api", "http://localhost:1", "--shared", "--public", "--basic-auth-file", testbed.TempFile(t, "a:b"))
}

func TestNodeFinishesRequestsBeforeItStops(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t, "--drain-timeout", "1h")
	finish := make(chan struct{})
	url := node.Operator.Serve("expose", "app", "--public", "http://"+startTarget(t, func(w http.ResponseWriter, r *http.Request) {
		if _ = http.NewResponseController(w).Flush(); r.URL.Path == "/slow" {
			<-finish
		}
		fmt.Fprint(w, "done")
	})).Address
	slow := assert.Must(node.HTTP().Get(url + "slow"))(t)
	defer slow.Body.Close()
	get(t, node.HTTP(), url) // leaves a stream idle
	node.Signal(syscall.SIGTERM)
	node.AwaitLog("shutting down")
	close(finish)
	assert.Equal(t, "the body", string(assert.Must(io.ReadAll(slow.Body))(t)), "done")
	assert.Equal(t, "the exit status", node.Wait(), 0)
}
