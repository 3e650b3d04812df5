package rest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/frontend/rest/admin"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/store/pebblestore"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

const mib, maxWaiting = 1 << 20, 4

// rig is a front end on a fake clock, with the queue "q" and the hub "h".
type rig struct {
	*testing.T
	broker  *broker.Broker
	front   *Handler
	tenant  *tenant
	handoff *port.Handoff
	token   string
}

func (r rig) For(context.Context, string) (*broker.Broker, error) { return r.broker, nil }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func onAFakeClock(t *testing.T, test func(rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const secret = "a-secret-for-the-operator"
		ctx, log := t.Context(), slog.New(slog.DiscardHandler)
		store := must(pebblestore.NewMemory().Open(ctx))
		defer store.Close()
		records := must(directory.Open(ctx, store, false, log))
		defer records.Close()
		door := gate.Gate{Keys: keys.New(records), Tree: registry.New(records)}
		if err := door.Keys.Bootstrap(ctx, secret); err != nil {
			t.Fatal(err)
		}
		r := rig{T: t, handoff: port.NewHandoff(&net.TCPAddr{}), token: sas.Sign("sb://host/", keys.OperatorKeyName, secret, time.Now().Add(24*time.Hour))}
		r.broker = must(broker.Open(ctx, broker.Config{Store: store, Namespace: names.DefaultNamespace, Logger: log}))
		defer r.broker.Close()
		for path, kind := range map[string]broker.Kind{"q": broker.Queue, "h": broker.Hub} {
			if err := door.Tree.Claim(ctx, names.DefaultNamespace, registry.Leaf{Path: names.MustParse(path), Kind: wire.Kind(kind)}); err != nil {
				t.Fatal(err)
			}
			must(r.broker.Create(ctx, names.MustParse(path), kind, broker.Settings{MaxMessageBytes: 100 * mib}))
		}
		front := New(ctx, &admin.Service{Brokers: r, Keys: door.Keys, Tree: door.Tree, Audit: log}, maxWaiting)
		r.front, r.tenant = front, front.tenantOf(names.DefaultNamespace)
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { front.ServeHTTP(w, door.Admit(request)) })}
		go func() { _ = server.Serve(r.handoff) }()
		defer func() {
			_ = server.Close()
			time.Sleep(time.Second) // net/http lingers over a body that was not read
		}()
		test(r)
	})
}

// call is a request whose answer has not been read.
type call struct{ net.Conn }

// begin sends a request's header, and none of the body that it declares.
func (r rig) begin(line string, length int) call {
	near, far := net.Pipe()
	r.Cleanup(func() { _ = near.Close() })
	r.handoff.Give(far)
	fmt.Fprintf(near, "%s HTTP/1.1\r\nHost: host\r\nAuthorization: %s\r\nContent-Length: %d\r\n\r\n", line, r.token, length)
	synctest.Wait()
	return call{near}
}

func (c call) answer() (status int, body string) {
	answer := must(http.ReadResponse(bufio.NewReader(c), nil))
	defer answer.Body.Close()
	return answer.StatusCode, string(must(io.ReadAll(answer.Body)))
}

func (r rig) expect(c call, status int, after time.Duration) {
	r.Helper()
	start := time.Now()
	if got, body := c.answer(); got != status || time.Since(start) != after {
		r.Fatalf("%d %.200s after %v; want %d after %v", got, body, time.Since(start), status, after)
	}
}

func (r rig) entity(path string) *broker.Entity { return must(r.broker.Entity(names.MustParse(path))) }

func TestADeletedNamespaceIsForgotten(t *testing.T) {
	onAFakeClock(t, func(r rig) {
		ring, operator := r.front.admin.Keys, keys.Grant{Namespace: names.DefaultNamespace, Credential: "a key", Operator: true, Rights: keys.Manage}
		if _, _, err := ring.CreateNamespace(r.Context(), operator, keys.Namespace{Name: "acme"}); err != nil {
			r.Fatal(err)
		}
		before := r.front.tenantOf("acme")
		if err := ring.DeleteNamespace(r.Context(), operator, "acme", func(*directory.Tx, string) {}); err != nil {
			r.Fatal(err)
		}
		if _, kept := r.front.tenants.Load("acme"); kept || before.reading.Err() == nil {
			r.Error("its record, or its context, is still held")
		}
	})
}

func TestEachTimeLimit(t *testing.T) {
	onAFakeClock(t, func(r rig) {
		for _, limit := range []struct {
			line           string
			length, status int
			seconds        int
		}{
			{"POST /q/messages/head", 0, 204, 60},
			{"POST /q/messages/head?timeout=299", 0, 204, 299},
			{"POST /q/messages/head?timeout=301", 0, 204, 300},
			{"GET /h/partitions/0/messages?timeout=301", 0, 204, 300},
			{"POST /q/messages", 1, 400, 60},
			{"POST /q/messages", mib, 400, 76},
			{"PUT /new", 1, 400, 60},
		} {
			r.expect(r.begin(limit.line, limit.length), limit.status, time.Duration(limit.seconds)*time.Second)
		}
	})
}

func TestBodiesWaitForMemoryAndThenAreRefused(t *testing.T) {
	onAFakeClock(t, func(r rig) {
		for range 64 * mib / smallBody {
			r.begin("POST /q/messages", smallBody)
		}
		first := r.begin("POST /q/messages", 100*mib)
		r.begin("POST /q/messages", 100*mib)
		r.begin("POST /q/messages", 56*mib)
		if waiting := r.tenant.waiting.Load(); waiting != 0 {
			r.Fatalf("%d of 320 MiB of bodies wait", waiting)
		}
		next := r.begin("POST /q/messages", smallBody+1)
		for range maxWaiting - 1 {
			r.begin("POST /q/messages", 1)
		}
		r.expect(r.begin("POST /q/messages", mib), 503, 0)
		_ = first.Close()
		must(next.Write(make([]byte, smallBody+1)))
		r.expect(next, 201, 0)
	})
}

func TestAnswersThatNobodyTakesStopReadsAndThenAreCut(t *testing.T) {
	onAFakeClock(t, func(r rig) {
		const size = 4 * mib
		must(r.entity("q").Send(r.Context(), &message.Message{Body: make([]byte, size)}))
		waiting := r.begin("GET /h/partitions/0/messages", 0)
		for range 512*mib/size - 1 {
			r.begin("GET /q/messages", 0)
		}
		r.expect(r.begin("POST /q/messages/1", 0), 404, 0)
		r.begin("GET /q/messages", 0)
		r.expect(waiting, 503, 0)
		for _, line := range []string{"DELETE /q/messages/head", "POST /q/messages/1", "GET /q/messages", "GET /h/partitions/0/messages"} {
			r.expect(r.begin(line, 0), 503, 0)
		}
		r.expect(r.begin("POST /h/messages", 0), 201, 0)
		time.Sleep((60 + 64 - 1) * time.Second)
		r.expect(r.begin("DELETE /q/messages/head", 0), 503, 0)
		time.Sleep(2 * time.Second)
		r.expect(r.begin("DELETE /q/messages/head", 0), 200, 0)
	})
}

func TestListsTakeTurns(t *testing.T) {
	onAFakeClock(t, func(r rig) {
		for i := range 10 { // which makes a feed too long to be buffered
			must(r.broker.Create(r.Context(), names.MustParse(fmt.Sprint("q", i)), broker.Queue, broker.Settings{}))
		}
		const feed = "GET /$Resources/Queues"
		for range 7 {
			r.begin(feed, 0)
		}
		r.expect(r.begin(feed, 0), 200, 0)
		r.begin(feed, 0)
		r.expect(r.begin(feed, 0), 200, time.Minute)
	})
}

func TestAReadOfAHubIsBounded(t *testing.T) {
	onAFakeClock(t, func(r rig) {
		hub := must(r.entity("h").Hub())
		for partition, limit := range []struct{ size, sent, read int }{{1, 5001, 5000}, {mib, 5, 4}} {
			events := make([]*message.Message, limit.sent)
			for i := range events {
				events[i] = &message.Message{Body: []byte(strings.Repeat("x", limit.size))}
			}
			must(hub.Append(r.Context(), broker.Batch{Partition: partition, Events: events}))
			_, body := r.begin(fmt.Sprintf("GET /h/partitions/%d/messages?count=5000", partition), 0).answer()
			if read := strings.Count(body, `"Body"`); read != limit.read {
				r.Errorf("%d events of %d bytes came at once", read, limit.size)
			}
		}
		r.expect(r.begin("GET /h/partitions/0/messages?count=5001", 0), 400, 0)
	})
}
