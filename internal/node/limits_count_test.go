package node

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"

	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/console"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/oneway"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
	"example.com/halfway/rendezvous"
)

// together makes count calls at once, so that they share their commits.
func together(count int, do func(i int)) {
	var calls sync.WaitGroup
	for i := range count {
		calls.Go(func() { do(i) })
	}
	calls.Wait()
}

func refusedAs(t *testing.T, what string, err error, want fault.Code) {
	t.Helper()
	if err == nil || fault.CodeOf(err) != want {
		t.Errorf("%s: got %v, want %s", what, err, want)
	}
}

func TestTheAddressWithTheMostConnectionsMakesWay(t *testing.T) {
	onFakeClock(t, func(r rig) {
		for door, limit := range map[net.Listener]int{r.listeners[0]: 4096, r.admin: 1024} {
			dial := func(from string) net.Conn {
				defer synctest.Wait()
				return r.dialFrom(from, door)
			}
			bystander, oldest := dial("192.0.2.1"), dial("192.0.2.2")
			for range limit - 2 {
				dial("192.0.2.2")
			}
			assert.Equal(r.t, "the oldest is open at the limit", quiet(oldest), true)
			dial("192.0.2.2")
			assert.Equal(r.t, "the oldest is open past it", quiet(oldest), false)
			assert.Equal(r.t, "the bystander is open", quiet(bystander), true)
		}
	})
}

func TestEachHTTP2RequestTakesASeat(t *testing.T) {
	onFakeClock(t, func(r rig) {
		transport := &http.Transport{Protocols: new(http.Protocols), DialContext: func(context.Context, string, string) (net.Conn, error) { return r.dial(), nil }}
		transport.Protocols.SetUnencryptedHTTP2(true)
		const requests = 20
		ended := make(chan error, requests)
		acme := r.tenant("acme")
		post := func(as rig) {
			body, stalled := io.Pipe()
			r.t.Cleanup(func() { _ = stalled.Close() })
			request := assert.Must(http.NewRequest(http.MethodPost, "http://localhost/$api/keys", body))(r.t)
			request.Header.Set("Authorization", as.token)
			go func() {
				_, err := transport.RoundTrip(request) //nolint:bodyclose // there is to be no answer
				ended <- err
			}()
			synctest.Wait()
		}
		for range requests - 1 {
			post(acme)
		}
		post(r) // which has the connection charged to another namespace
		assert.Equal(r.t, "seats", r.public.callers.Seated(), 1+requests)
		for i := 0; r.public.callers.Evicted() == 0; i++ {
			r.public.callers.Admit(fmt.Sprint(i), crowd.Port(i+1), func() {})
		}
		if synctest.Wait(); len(ended) != 1 || <-ended == nil {
			r.t.Error("the request that lost its seat was not cut, or not it alone")
		}
	})
}

func TestAPlaintextRefusalIsAudited(t *testing.T) {
	var log strings.Builder
	onFakeClock(t, func(r rig) {
		r.port.Audit = slog.New(slog.NewTextHandler(&log, nil))
		conn := r.dialFrom("192.0.2.1", r.listeners[0])
		fmt.Fprint(conn, "GET /?sb-hc-token=secret HTTP/1.1\r\n\r\n")
		assert.Equal(r.t, "the status", statusOn(conn), http.StatusForbidden)
	})
	assert.Contains(t, log.String(), `"plaintext refused" from=192.0.2.1`, "--allow-plaintext")
}

func TestAStrangersJSONIsShort(t *testing.T) {
	onFakeClock(t, func(r rig) {
		r.token = ""
		for size, want := range map[int]int{16 << 10: http.StatusUnauthorized, 16<<10 + 1: http.StatusRequestEntityTooLarge} {
			assert.Equal(r.t, "the status", r.call("POST "+console.SessionPath, fmt.Sprintf("%*s", size, `{"code": "x"}`)).Code, want)
		}
	})
}

// fillName has the most listeners at a name, with the longest ids and names.
func (r rig) fillName(path string) (tenant rig, last *rendezvous.Registration) {
	tenant = r.tenant(strings.Repeat("n", 63))
	tenant = tenant.as(tenant.namespace, assert.Must(r.keys.Create(r.t.Context(), tenant.grant(),
		keys.Key{Name: strings.Repeat("k", keys.MaxKeyName), Rights: keys.Manage, Expires: time.Now().AddDate(99, 0, 0)}))(r.t))
	together(1000, func(i int) {
		registration, err := tenant.tryListen(path, fmt.Sprintf("%064d", i), wire.Listen{Kind: wire.KindStream, Shared: true}, nil)
		if assert.Equal(r.t, "a listener within the limit", err, nil); i == 0 {
			last = registration
		}
	})
	return tenant, last
}

func TestAThousandListenersAtAName(t *testing.T) {
	onFakeClock(t, func(r rig) {
		r, last := r.fillName("full")
		another := func(instance string) error {
			_, err := r.tryListen("full", instance, wire.Listen{Kind: wire.KindStream, Shared: true}, nil)
			return err
		}
		refusedAs(r.t, "one more", another("more"), fault.Quota)
		last.Lose(r.t.Context())
		assert.Equal(r.t, "one that replaces a lost one", another("restarted"), nil)
		refusedAs(r.t, "one more again", another("more"), fault.Quota)

		resolved := r.control().ask(wire.Message{Type: wire.TypeResolve, Path: names.MustParse("full")})
		assert.Equal(r.t, "listeners in one control message", len(resolved.Endpoint.Listeners), 1000)
		var list console.Listeners
		assert.OK(r.t, json.Unmarshal(r.call("GET /$api/listeners", "").Body.Bytes(), &list))
		assert.Equal(r.t, "the console's rows", [2]int{len(list.Rows), list.Matches}, [2]int{500, 1000})
	})
}

func TestAnAgentThatDoesNotReadIsNotAnswered(t *testing.T) {
	onFakeClock(t, func(r rig) {
		r, _ = r.fillName("full")
		c, asked := r.control(), make(chan struct{}, 1000)
		go func() {
			for range cap(asked) {
				c.send(wire.Message{Type: wire.TypeResolve, Path: names.MustParse("full")})
				asked <- struct{}{}
			}
		}()
		// Each reply has over 500 KB. 64 requests are served at once, and a few dozen fit in the buffers.
		if synctest.Wait(); len(asked) > 150 {
			r.t.Errorf("%d requests were taken", len(asked))
		}
		time.Sleep(11 * time.Second)
		assert.Equal(r.t, "agents", r.relay.rendezvous.Usage(rendezvous.ResourceAgents)[r.namespace], 0)
	})
}

func TestWhatAnAgentFollowsAndIsOwed(t *testing.T) {
	const limit = 32 << 10
	onFakeClock(t, func(r rig) {
		c := r.control()
		resolve := func(i int) { c.send(wire.Message{Type: wire.TypeResolve, Path: names.MustParse(fmt.Sprint(i))}) }
		go func() {
			for i := range limit {
				resolve(i)
			}
		}()
		for range limit {
			if m := c.next(wire.TypeReply); m.Error != nil {
				r.t.Fatalf("a name within the limit: %v", m.Error)
			}
		}
		synctest.Wait()
		resolve(limit)
		refusedAs(r.t, "one more", c.next(wire.TypeReply).Err(), fault.Busy)

		c = r.control()
		c.ask(wire.Message{Type: wire.TypeListen, Path: names.MustParse("deaf"), Instance: "only", Listen: &wire.Listen{Kind: wire.KindStream}})
		registration := r.relay.rendezvous.Listeners(r.namespace, names.MustParse("deaf"))[0].Registration
		connectedAfter := func(offers int) bool {
			for range offers {
				_ = r.relay.rendezvous.Deliver(registration, rendezvous.Offer{})
			}
			synctest.Wait()
			return r.relay.rendezvous.Usage(rendezvous.ResourceAgents)[r.namespace] == 1
		}
		const beingWritten = 100
		assert.Equal(r.t, "connected at the limit", connectedAfter(beingWritten) && connectedAfter(limit-beingWritten), true)
		assert.Equal(r.t, "connected past it", connectedAfter(beingWritten+1), false)
	})
}

func TestAnAgentsRequestsAtOnce(t *testing.T) {
	onFakeClock(t, func(r rig) {
		c, held := r.control(), make(chan struct{})
		go func() { _ = r.directory.Update(r.t.Context(), func(*directory.Tx) error { <-held; return nil }) }()
		synctest.Wait()
		go func() {
			for i := range 100 {
				c.send(wire.Message{Type: wire.TypeListen, Path: names.MustParse(fmt.Sprint(i)), Instance: fmt.Sprint(i), Listen: &wire.Listen{Kind: wire.KindStream}})
			}
		}()
		synctest.Wait()
		assert.Equal(r.t, "requests begun", r.relay.rendezvous.Usage(rendezvous.ResourceListeners)[r.namespace], 64)
		close(held)
		for range 100 {
			assert.OK(r.t, c.next(wire.TypeReply).Err())
		}
	})
}

// slowUpgrade holds an agent's place without the memory of a connection.
type slowUpgrade struct {
	http.ResponseWriter
	until context.Context
}

func (s slowUpgrade) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	<-s.until.Done()
	return nil, nil, net.ErrClosed
}

func TestANamespacesAgents(t *testing.T) {
	onFakeClock(t, func(neighbour rig) {
		greedy := neighbour.tenant("greedy")
		request, grant := httptest.NewRequest(http.MethodGet, wire.ControlPath, nil), greedy.grant()
		request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="}}
		for range 20_000 - 1 {
			go func() {
				_ = greedy.relay.rendezvous.ServeControl(slowUpgrade{httptest.NewRecorder(), greedy.t.Context()}, request, grant, "")
			}()
		}
		synctest.Wait()
		greedy.control()
		_, err := greedy.webSocket(wire.ControlPath)
		assert.Equal(greedy.t, "one more", fmt.Sprint(err), "429")
		neighbour.control()
	})
}

func TestAConsumerSpreadsOverSoManyListeners(t *testing.T) {
	onFakeClock(t, func(r rig) {
		for i := range 20 {
			assert.Must(r.tryListen("many", fmt.Sprint(i), wire.Listen{Kind: wire.KindStream, Shared: true}, func(ctx context.Context, stream *relay.Stream, peer wire.Peer) {
				stream.Confirm()
				stopped(ctx, stream, peer)
			}))(r.t)
		}
		consumer := r.relay.ends.consumer(r.namespace)
		for range 32 {
			assert.Must(consumer.Open(r.t.Context(), names.MustParse("many"), wire.StreamHeader{}))(r.t)
			synctest.Wait()
		}
		links := consumer.Names()["many"].Links
		assert.Equal(r.t, "links", len(links), 16)
		for _, link := range links {
			assert.Equal(r.t, "streams on each", link.Streams, 2)
		}
	})
}

func TestANamespacesCarriers(t *testing.T) {
	onFakeClock(t, func(neighbour rig) {
		greedy := neighbour.tenant("greedy")
		introduce := func(r rig) error {
			_, err := r.relay.rendezvous.Introduce(r.t.Context(), r.namespace, names.MustParse("deaf"), "only", wire.Peer{})
			return err
		}
		greedy.listen("deaf", wire.KindStream, nil)
		neighbour.listen("deaf", wire.KindStream, nil)
		for range 20_000 {
			assert.OK(greedy.t, introduce(greedy))
		}
		refusedAs(greedy.t, "one more", introduce(greedy), fault.Busy)
		assert.OK(greedy.t, introduce(neighbour))
		time.Sleep(rendezvous.TicketLife + time.Second)
		assert.OK(greedy.t, introduce(greedy))
	})
}

func TestTheLongestListOfRangesFitsOnTheControlChannel(t *testing.T) {
	onFakeClock(t, func(r rig) {
		c := r.control()
		listen := func(ranges int) error {
			front := wire.Front{Allow: slices.Repeat([]netip.Prefix{netip.MustParsePrefix("2001:db80:ffff:ffff:ffff:ffff:ffff:ffff/128")}, ranges)}
			return c.ask(wire.Message{Type: wire.TypeListen, Path: names.MustParse("site"), Instance: "only", Listen: &wire.Listen{Kind: wire.KindHTTP, Front: front}}).Err()
		}
		assert.OK(r.t, listen(1000))
		refusedAs(r.t, "one more", listen(1001), fault.Invalid)
	})
}

func TestTheLatestFormerDomainsAreKept(t *testing.T) {
	onFakeClock(t, func(r rig) {
		comeAndGo := func(i int) {
			registration, err := r.tryListen(fmt.Sprint(i), "only", wire.Listen{Kind: wire.KindHTTP, Front: wire.Front{Domain: fmt.Sprint("d", i, ".example")}}, nil)
			if assert.Equal(r.t, "listening", err, nil); err == nil {
				assert.Equal(r.t, "leaving", registration.Remove(r.t.Context()), nil)
			}
		}
		comeAndGo(-1)
		time.Sleep(time.Second)
		together(999, comeAndGo)
		assert.Equal(r.t, "the oldest of 1000", r.call("GET http://d-1.example/$api/whoami", "").Code, http.StatusNotFound)
		comeAndGo(999)
		assert.Equal(r.t, "the oldest of 1001", r.call("GET http://d-1.example/$api/whoami", "").Code, http.StatusOK)
	})
}

func TestANamespacesOneWayUploads(t *testing.T) {
	onFakeClock(t, func(neighbour rig) {
		greedy := neighbour.tenant("greedy")
		greedy.listen("oneway", wire.KindOneWay, nil)
		neighbour.listen("oneway", wire.KindOneWay, nil)
		post := func(r rig) net.Conn {
			return r.begin("POST /oneway/messages", "Expect: 100-continue", fmt.Sprint("Content-Length: ", oneway.MaxMessage))
		}
		var last net.Conn
		for range 64 {
			last = post(greedy)
			assert.Equal(greedy.t, "within the budget", statusOn(last), http.StatusContinue)
		}
		waiting := post(greedy)
		assert.Equal(greedy.t, "one more waits", quiet(waiting), true)
		assert.Equal(greedy.t, "the neighbour's", statusOn(post(neighbour)), http.StatusContinue)
		assert.OK(greedy.t, last.Close())
		assert.Equal(greedy.t, "once there is room", statusOn(waiting), http.StatusContinue)
	})
}

func TestANamespacesAzureSenders(t *testing.T) {
	onFakeClock(t, func(neighbour rig) {
		greedy := neighbour.tenant("greedy")
		greedy.listen("deaf", wire.KindHybrid, nil) // as if on a node that does not answer
		neighbour.listen("deaf", wire.KindHybrid, nil)
		statuses := make(chan int, 10_002)
		send := func(r rig) { statuses <- r.call("GET /deaf", "").Code }
		for range 10_000 {
			go send(greedy)
		}
		go send(neighbour)
		synctest.Wait()
		assert.Equal(greedy.t, "refusals within the limit", len(statuses), 0)
		send(greedy)
		assert.Equal(greedy.t, "one more", <-statuses, http.StatusTooManyRequests)
	})
}

func TestSizesOnAnAzureControlChannel(t *testing.T) {
	onFakeClock(t, func(r rig) {
		ws, told := r.azureListener("azure")
		answer := func(messageSize, bodySize int) int {
			status := make(chan int)
			go func() { status <- r.call("GET /azure", "").Code }()
			var message struct{ Request struct{ ID string } }
			assert.OK(r.t, json.Unmarshal(<-told, &message))
			response := fmt.Sprintf(`{"response": {"requestId": %q, "statusCode": 200, "body": true}}`, message.Request.ID)
			_ = ws.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, "%*s", messageSize, response))
			_ = ws.WriteMessage(websocket.BinaryMessage, make([]byte, bodySize))
			return <-status
		}
		assert.Equal(r.t, "too long a body", answer(0, 64<<10+1), http.StatusBadGateway)
		assert.Equal(r.t, "the longest message and body", answer(128<<10, 64<<10), http.StatusOK)

		for size, want := range map[int]string{63 << 10: "504", 64 << 10: "413"} {
			_, err := r.webSocket("/$hc/azure?sb-hc-action=connect", strings.Repeat("x", size))
			assert.Equal(r.t, "a WebSocket with long headers", fmt.Sprint(err), want)
		}
		<-told
		assert.Equal(r.t, "too long a message", answer(129<<10, 0), http.StatusBadGateway)
	})
}

func TestADeletedNamespaceLeavesNothingBehind(t *testing.T) {
	onFakeClock(t, func(r rig) {
		gone := r.tenant("gone")
		gone.listen("oneway", wire.KindOneWay, make(oneway.Inbox, 1).Serve)
		assert.Equal(r.t, "a message", gone.call("POST /oneway/messages", "hello").Code, http.StatusCreated)
		grant := gone.grant()
		assert.Equal(r.t, "deleting", r.call("DELETE /$api/namespaces/gone", "").Code, http.StatusNoContent)
		time.Sleep(5 * time.Minute)
		synctest.Wait()
		assert.Equal(r.t, "the node's ends", len(r.relay.ends.byNamespace), 0)
		_, err := r.relay.rendezvous.Listen(r.t.Context(), rendezvous.Request{Listen: wire.Listen{Kind: wire.KindStream}, Grant: grant, Path: names.MustParse("late"), Instance: "only"})
		refusedAs(r.t, "a late listener", err, fault.Unauthorized)
	})
}
