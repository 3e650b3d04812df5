package servicebus

import (
	"context"
	"fmt"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	goamqp "github.com/Azure/go-amqp"
	"github.com/google/go-cmp/cmp"

	"example.com/halfway/broker"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/frontend/servicebus/convert"
	"example.com/halfway/internal/names"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// onAFakeClock gives test a peer with a token for everything, its link to $cbs, and the server's side of it.
func onAFakeClock(t *testing.T, test func(t *testing.T, p *peer, tokens uint32, c *Client)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		server, _ := newOwner(t)
		near, far := net.Pipe()
		c, ended := &Client{}, make(chan struct{})
		go func() {
			defer close(ended)
			server.serve(context.Background(), far, c)
		}()
		t.Cleanup(func() { <-ended })
		p := newPeer(t, near)
		tokens := p.node("$cbs")
		same(t, "the first token", p.putToken(tokens, "/"), 200)
		test(t, p, tokens, c)
	})
}

func entity(t *testing.T, b *broker.Broker, path string) *broker.Entity {
	return must(b.Entity(names.MustParse(path)))(t)
}

func TestAConnectionHasItsLimitOfTokens(t *testing.T) {
	onAFakeClock(t, func(t *testing.T, p *peer, tokens uint32, c *Client) {
		for i := range 16_384 - 2 {
			check(t, c.claims.put(fmt.Sprint(i), c.claims.byAudience[""].grant))
		}
		same(t, "the last, one more, and a renewal", []int32{p.putToken(tokens, "q"), p.putToken(tokens, "s"), p.putToken(tokens, "q")}, []int32{200, 403, 200})
	})
}

func TestTransactionsAreLimitedInNumberAndTime(t *testing.T) {
	onAFakeClock(t, func(t *testing.T, p *peer, _ uint32, _ *Client) {
		coordinator := p.sender("")
		var ids [][]byte
		condition, id := p.control(coordinator, typeDeclare, nil)
		for ; condition == "" && len(ids) < 2000; condition, id = p.control(coordinator, typeDeclare, nil) {
			ids = append(ids, id)
		}
		same(t, "declared, and then", fmt.Sprint(len(ids), " ", condition), "1024 "+amqp.ResourceLimitExceeded)
		time.Sleep(2*time.Minute - time.Second)
		condition, _ = p.control(coordinator, typeDischarge, ids[0])
		same(t, "a commit just in time", condition, "")
		time.Sleep(2 * time.Second)
		condition, _ = p.control(coordinator, typeDischarge, ids[1])
		same(t, "a late one", condition, amqp.UnknownTransaction)
	})
}

func TestTokensAndTransactionsCountAsTheNamespacesMemory(t *testing.T) {
	onAFakeClock(t, func(t *testing.T, p *peer, tokens uint32, c *Client) {
		coordinator := p.sender("")
		_, id := p.control(coordinator, typeDeclare, nil)
		same(t, "a budget of 1 GiB has room", []bool{c.conn.Reserve(1<<30 - 64<<10), c.conn.Reserve(64 << 10)}, []bool{true, false})
		for c.conn.Reserve(1) {
		}
		condition, _ := p.control(coordinator, typeDeclare, nil)
		same(t, "without memory", fmt.Sprint(condition, " ", p.putToken(tokens, "q")), serverBusy+" 503")
		p.control(coordinator, typeDischarge, id)
		condition, _ = p.control(coordinator, typeDeclare, nil)
		same(t, "with what a transaction gave back", condition, "")
	})
}

func TestTheWaitForASessionIsBounded(t *testing.T) {
	onAFakeClock(t, func(t *testing.T, p *peer, _ uint32, _ *Client) {
		for asked, want := range map[time.Duration]time.Duration{64 * time.Second: 64 * time.Second, time.Hour: 65 * time.Second} {
			only := func(w *codec.Writer, key string, value func()) {
				entries := w.Map()
				w.Symbol(key)
				value()
				w.End(entries)
			}
			start := time.Now()
			p.attach("s", true, func(w *codec.Writer) { w.Nulls(6); only(w, sessionFilter, w.Null) }, func(w *codec.Writer) {
				w.Nulls(6)
				only(w, "com.microsoft:timeout", func() { w.Uint(uint32(asked.Milliseconds())) })
			})
			fields, _ := p.expect(frameDetach)
			fields.Skip(2)
			same(t, "the refusal", fmt.Sprint(conditionOf(fields.Next()), " ", time.Since(start)), fmt.Sprint("com.microsoft:timeout ", want))
		}
	})
}

func TestManagementRequestsAreBounded(t *testing.T) {
	onAFakeClock(t, func(t *testing.T, p *peer, _ uint32, c *Client) {
		var messages []*message.Message
		for i := range 1001 {
			messages = append(messages, &message.Message{SessionID: message.String(fmt.Sprint(i))})
		}
		must(entity(t, c.broker, "s").Send(t.Context(), messages...))(t)
		node := p.node("s/$management")
		for skip, want := range map[int32]int{0: 1000, 1000: 1} {
			_, page := p.ask(node, "get-message-sessions", map[string]any{"skip": skip, "top": int32(5000)})
			same(t, "sessions in a page", len(page["sessions-ids"].([]string)), want)
		}

		for range 31 {
			c.requests <- struct{}{}
		}
		p.ask(node, "get-message-sessions", nil)
		c.requests <- struct{}{}
		p.request(node, "com.microsoft:get-message-sessions", nil, nil)
		synctest.Wait()
		same(t, "answers with 32 in progress", len(p.frames), 0)
		for range 32 {
			<-c.requests
		}
		p.reply()
	})
}

func TestRepliesThatNobodyTakesAreBounded(t *testing.T) {
	onAFakeClock(t, func(t *testing.T, p *peer, _ uint32, c *Client) {
		must(entity(t, c.broker, "q").Send(t.Context(), slices.Repeat([]*message.Message{{Body: make([]byte, 255<<10)}}, 16)...))(t)
		p.attach("q/$management", true, nothing, nothing) // with no credit
		node := p.sender("q/$management")
		peek := encoded(t, &goamqp.Message{
			ApplicationProperties: map[string]any{"operation": "com.microsoft:peek-message"}, Value: map[string]any{"message-count": int32(16)},
		})
		for _, want := range append(make([]string, 9), serverBusy) { // each is just under 4 MiB
			condition, _ := p.transfer(node, peek)
			same(t, "the request's outcome", condition, want)
			synctest.Wait()
		}
	})
}

func TestABatchHasItsLimitOfMessagesAndWaitsForItsTurn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		batch := func(count int) []byte { return slices.Repeat([]byte("\x00\x53\x75\xa0\x00"), count) }
		turns := make(chan struct{}, 1)
		first, second := convert.Decoder{Turns: turns}, convert.Decoder{Turns: turns}
		if _, err := first.Decode(convert.BatchFormat, batch(131_073)); err == nil {
			t.Error("a batch past the limit was taken")
		}
		same(t, "messages", len(must(first.Decode(convert.BatchFormat, batch(131_072)))(t)), 131_072)
		must(second.Decode(convert.BatchFormat, batch(2048)))(t)
		decoded := make(chan error, 1)
		go func() {
			_, err := second.Decode(convert.BatchFormat, batch(2049))
			decoded <- err
		}()
		synctest.Wait()
		same(t, "long batches decoded out of turn", len(decoded), 0)
		first.Reset()
		check(t, <-decoded)
	})
}
