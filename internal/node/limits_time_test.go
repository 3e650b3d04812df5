package node

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/frontend/console"
	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/oneway"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// longWinded is a target that reads a request to its end, and answers at length.
type longWinded struct{ left chan<- struct{} }

func (l longWinded) RoundTrip(ctx context.Context, request *httplink.Request) (*httplink.Response, error) {
	context.AfterFunc(ctx, func() { close(l.left) })
	if request.Body != nil {
		if _, err := io.Copy(io.Discard, request.Body); err != nil {
			return nil, err
		}
	}
	return &httplink.Response{Status: http.StatusOK, Header: http.Header{}, Body: httplink.Fixed(make([]byte, 8<<20), nil)}, nil
}

// exposeLongWinded returns a channel that closes when the target's one caller has left.
func (r rig) exposeLongWinded(path string) <-chan struct{} {
	left := make(chan struct{})
	r.listen(path, wire.KindHTTP, func(ctx context.Context, stream *relay.Stream, _ wire.Peer) {
		httplink.Answer(ctx, stream, new(socket.Pool), longWinded{left})
	})
	return left
}

// stopped is a listener that takes a stream and reads nothing.
func stopped(ctx context.Context, stream *relay.Stream, _ wire.Peer) {
	<-ctx.Done()
	stream.Reset(nil)
}

// sendAndClose returns when a sender of one message has given up on its listeners.
func (r rig) sendAndClose(path string) {
	sender := assert.Must(oneway.NewSender(r.t.Context(), r.relay.ends.consumer(r.namespace), names.MustParse(path), new(oneway.Account), nil))(r.t)
	assert.OK(r.t, sender.Send(r.t.Context(), []byte("hello")))
	sender.Close(r.t.Context())
	assert.Equal(r.t, "messages that may be lost", sender.Dropped(), 1)
}

// Each wait ends neither before its figure nor more than a second after.
func TestEachWaitEndsOnTime(t *testing.T) {
	const stalledBody, upgrade = "Content-Length: 10", "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="
	answered := func(status int, line string, header ...string) func(rig) {
		return func(r rig) {
			r.listen("oneway", wire.KindOneWay, nil)
			r.listen("deaf", wire.KindHTTP, nil)
			r.azureListener("azure")
			assert.Equal(r.t, "the status", statusOn(r.begin(line, header...)), status)
		}
	}
	tokenLasts := func(life time.Duration) func(rig) {
		return func(r rig) {
			r.token = r.sign("azure", life)
			_, told := r.azureListener("azure")
			<-told
		}
	}
	for _, wait := range []struct {
		what   string
		figure time.Duration
		until  func(rig)
	}{
		{"a silent caller", 10 * time.Second, func(r rig) { awaitEnd(r.dial()) }},
		{"a TLS handshake", 10 * time.Second, func(r rig) { awaitEnd(r.say("\x16\x03\x01\x01\x00")) }},
		{"a header", 10 * time.Second, func(r rig) { awaitEnd(r.say("GET / HTTP/1.1\r\nHost")) }},
		{"an idle connection", 2 * time.Minute, func(r rig) { awaitEnd(r.begin("GET /")) }},
		{"a body that nobody wants", 10 * time.Second, func(r rig) { awaitEnd(r.begin("POST /absent", stalledBody)) }},
		{"one at the admin port", 10 * time.Second, func(r rig) {
			conn := r.dialFrom("127.0.0.1", r.admin)
			fmt.Fprint(conn, "POST /healthz HTTP/1.1\r\nHost: localhost\r\n"+stalledBody+"\r\n\r\n")
			awaitEnd(conn)
		}},
		{"a JSON body", time.Minute, answered(http.StatusBadRequest, "POST /$api/keys", stalledBody, "Connection: close")},
		{"a one-way message", 2 * time.Minute, answered(http.StatusBadRequest, "POST /oneway/messages", stalledBody, "Connection: close")},
		{"a relayed body", 2 * time.Minute, func(r rig) {
			r.exposeLongWinded("site")
			awaitEnd(r.begin("POST /site/", stalledBody))
		}},
		{"a response that is not taken", 2 * time.Minute, func(r rig) {
			left := r.exposeLongWinded("site")
			r.begin("GET /site/")
			<-left
		}},
		{"opening a stream", 30 * time.Second, answered(http.StatusBadGateway, "GET /deaf/")},
		{"a silent agent", 25 * time.Second, func(r rig) { awaitEnd(r.control().NetConn()) }},
		{"the other side of a ticket", 30 * time.Second, func(r rig) {
			r.listen("deaf", wire.KindStream, nil)
			ticket := r.control().ask(wire.Message{Type: wire.TypeIntroduce, Path: names.MustParse("deaf"), Instance: "only"}).Ticket
			conn := r.dial()
			assert.OK(r.t, ticket.Present(r.t.Context(), conn))
			assert.Equal(r.t, "a second use", ticket.Present(r.t.Context(), r.dial()), wire.ErrTicketRefused)
			awaitEnd(conn)
		}},
		{"the end of a send", 10 * time.Second, func(r rig) {
			r.listen("oneway", wire.KindOneWay, stopped)
			r.sendAndClose("oneway")
		}},
		{"the same, once a listener has everything", 2 * time.Second, func(r rig) {
			want := wire.Listen{Kind: wire.KindMulticast, Shared: true}
			assert.Must(r.tryListen("all", "stopped", want, stopped))(r.t)
			assert.Must(r.tryListen("all", "quick", want, make(oneway.Inbox, 1).Serve))(r.t)
			r.sendAndClose("all")
		}},
		{"accepting a WebSocket", 30 * time.Second, answered(http.StatusGatewayTimeout, "GET /$hc/azure?sb-hc-action=connect", upgrade)},
		{"answering a request", time.Minute, answered(http.StatusGatewayTimeout, "GET /azure")},
		{"a pause in a body for Azure", time.Minute, func(r rig) {
			_, told := r.azureListener("azure")
			conn := r.begin("POST /azure", stalledBody)
			var message struct{ Request struct{ Address string } }
			assert.OK(r.t, json.Unmarshal(<-told, &message))
			awaitEnd(assert.Must(r.webSocket(strings.TrimPrefix(message.Request.Address, "ws://localhost")))(r.t).NetConn())
			assert.Equal(r.t, "refused", statusOn(conn) >= http.StatusBadRequest, true)
		}},
		{"a silent Azure listener", time.Minute, func(r rig) { awaitEnd(r.begin("GET /$hc/azure?sb-hc-action=listen", upgrade)) }},
		{"a late renewal of a short token", 110 * time.Second, tokenLasts(100 * time.Second)},
		{"a late renewal of a long one", 65 * time.Minute, tokenLasts(time.Hour)},
		{"a quiet WebSocket without a key", 2 * time.Hour, func(r rig) {
			control := assert.Must(r.webSocket("/$hc/open?sb-hc-action=listen&sb-hc-public=true"))(r.t)
			r.token = ""
			sender := r.begin("GET /$hc/open?sb-hc-action=connect", upgrade)
			var message struct{ Accept struct{ Address string } }
			assert.OK(r.t, control.ReadJSON(&message))
			go awaitEnd(assert.Must(r.webSocket(strings.TrimPrefix(message.Accept.Address, "ws://localhost")))(r.t).NetConn())
			awaitEnd(sender)
		}},
	} {
		t.Run(wait.what, func(t *testing.T) {
			onFakeClock(t, func(r rig) {
				began := time.Now()
				defer time.AfterFunc(2*wait.figure, func() { panic(wait.what + ": the wait does not end") }).Stop()
				wait.until(r)
				if took := time.Since(began); took < wait.figure || took > wait.figure+time.Second {
					r.t.Errorf("it took %s, want %s", took, wait.figure)
				}
			})
		})
	}
}

// Each thing works a little before its figure, and not a little after.
func TestEachThingLastsItsTime(t *testing.T) {
	link := func(r rig) (code string) {
		var link console.Link
		assert.OK(r.t, json.Unmarshal(r.call("POST "+console.LinksPath, "").Body.Bytes(), &link))
		return fmt.Sprintf(`{"code": %q}`, link.Code)
	}
	for _, thing := range []struct {
		what          string
		figure, slack time.Duration
		make          func(rig) (works func() bool)
	}{
		{"a ticket", 30 * time.Second, time.Second, func(r rig) func() bool {
			r.listen("deaf", wire.KindStream, nil)
			ticket := assert.Must(r.relay.rendezvous.Introduce(r.t.Context(), r.namespace, names.MustParse("deaf"), "only", wire.Peer{}))(r.t)
			return func() bool { return ticket.Present(r.t.Context(), r.dial()) == nil }
		}},
		{"a lost listener's name", time.Minute, 5 * time.Second, func(r rig) func() bool {
			r.listen("kept", wire.KindStream, nil).Lose(r.t.Context())
			return func() bool { return r.relay.rendezvous.Endpoint(r.namespace, names.MustParse("kept")) != nil }
		}},
		{"a console link", 2 * time.Minute, time.Second, func(r rig) func() bool {
			older, code := link(r), link(r)
			assert.Equal(r.t, "an older link", r.call("POST "+console.SessionPath, older).Code, http.StatusUnauthorized)
			return func() bool { return r.call("POST "+console.SessionPath, code).Code == http.StatusCreated }
		}},
		{"a console session", 8 * time.Hour, time.Second, func(r rig) func() bool {
			var session struct{ Token string }
			assert.OK(r.t, json.Unmarshal(r.call("POST "+console.SessionPath, link(r)).Body.Bytes(), &session))
			r.token = session.Token
			return func() bool { return r.call("GET /$api/whoami", "").Code == http.StatusOK }
		}},
		{"a backup that is not read", time.Minute, time.Second, func(r rig) func() bool {
			assert.OK(r.t, r.directory.Update(r.t.Context(), func(tx *directory.Tx) error {
				for i := range 1000 {
					stunTable.Put(tx, fmt.Sprint(i), sas.Sign("", "", fmt.Sprint(i), time.Time{}))
				}
				return nil
			}))
			conn := r.begin("GET "+BackupPath, "Connection: close")
			return func() bool {
				all, _ := io.ReadAll(conn)
				return strings.HasSuffix(string(all), "\r\n0\r\n\r\n")
			}
		}},
	} {
		for after, want := range map[time.Duration]bool{thing.figure - thing.slack: true, thing.figure + thing.slack: false} {
			onFakeClock(t, func(r rig) {
				works := thing.make(r)
				time.Sleep(after)
				synctest.Wait()
				assert.Equal(r.t, fmt.Sprintf("%s works after %s", thing.what, after), works(), want)
			})
		}
	}
}
