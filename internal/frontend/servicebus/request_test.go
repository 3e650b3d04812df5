package servicebus

import (
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/Azure/go-amqp"

	"example.com/halfway/broker"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
)

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"q": "q||", "/A/b/": "a/b||", "amqps://host:1/a%20b": "a b||", "sb://host": "||", "$management": "||management",
		"t/Subscriptions/s/$Transfer/$DeadLetterQueue/$Management": "t/subscriptions/s|$transfer/$deadletterqueue|management",
		"hub/ConsumerGroups/$Default/Partitions/0":                 "hub/consumergroups|$default/partitions/0|",
	} {
		a := must(ParseAddress(text))(t)
		got := a.Path.Key() + "|" + a.Rest + "|"
		if a.Management {
			got += "management"
		}
		if got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"a/../b", "a//b", "a/%2e%2e/b", "a\x00"} {
		if _, err := ParseAddress(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func FuzzAddress(f *testing.F) {
	f.Add("amqps://host/t/Subscriptions/s/$DeadLetterQueue/$management")
	f.Fuzz(func(t *testing.T, text string) {
		if a, err := ParseAddress(text); err == nil && (!strings.HasPrefix(a.key(), a.Path.Key()) || strings.Contains("/"+a.Path.Key(), "/$")) {
			t.Errorf("%q has the path %q and the key %q", text, a.Path, a.key())
		}
	})
}

func TestARequestHasItsLimitOfItems(t *testing.T) {
	read := func(count int) ([]int64, error) {
		section, _, _ := codec.Cut(must((&amqp.Message{Value: map[string]any{"sequence-numbers": make([]int64, count)}}).MarshalBinary())(t))
		_, body := section.Described()
		return (&operation{Request: &Request{Body: body}}).sequences()
	}
	same(t, "the numbers read", len(must(read(131_072))(t)), 131_072)
	if _, err := read(131_073); !errors.Is(err, fault.TooLarge) {
		t.Errorf("one more: %v", err)
	}
}

// FuzzRequest gives each operation any body, and wants an error or a reply that can be read.
func FuzzRequest(f *testing.F) {
	server, b := newOwner(f)
	must(b.Create(f.Context(), names.MustParse("t"), broker.Topic, broker.Settings{}))(f)
	subscription := must(b.Create(f.Context(), names.MustParse("t/subscriptions/s"), broker.Subscription, broker.Settings{}))(f)
	queue := must(b.Entity(names.MustParse("q")))(f)
	for operation, body := range map[string]map[string]any{
		"schedule-message":           {"messages": []any{map[string]any{"message": must(amqp.NewMessage([]byte("a")).MarshalBinary())(f)}}},
		"peek-message":               {"from-sequence-number": int64(0), "message-count": int32(2), "omit-message-body": true},
		"receive-by-sequence-number": {"sequence-numbers": []int64{1}, "receiver-settle-mode": uint32(1)},
		"update-disposition":         {"lock-tokens": []amqp.UUID{{1}}, "disposition-status": "suspended", "properties-to-modify": map[string]any{"a": 1}},
		"get-message-sessions":       {"skip": int32(0), "top": int32(5)},
		"enumerate-rules":            {"skip": int32(0), "top": int32(5)},
		"add-rule": {"rule-name": "r", "rule-description": map[string]any{
			"correlation-filter": map[string]any{"label": "l", "properties": map[string]any{"a": 1}}, "sql-rule-action": map[string]any{"expression": "SET a = 1"},
		}},
	} {
		f.Add(operation, must((&amqp.Message{Value: body}).MarshalBinary())(f))
	}
	f.Fuzz(func(t *testing.T, name string, payload []byte) {
		section, _, _ := codec.Cut(payload)
		_, body := section.Described()
		run := operationOf(name).run
		if run == nil || body.Validate() != nil {
			return
		}
		for _, entity := range []*broker.Entity{queue, subscription} {
			c := &Client{broker: b, tenant: &tenant{}}
			c.start(t.Context(), server, nil)
			m := &operation{&Request{Body: body}, c, entity.Source(broker.Main)}
			entries := m.Reply.Map()
			if run(m) == nil {
				m.Reply.End(entries)
				if reply := m.Reply.First(); reply.Kind() != codec.Map || reply.Validate() != nil {
					t.Errorf("%s replied with %x", name, m.Reply.Data)
				}
			}
		}
	})
}

func TestMessagesThatNeverLeftAreReleased(t *testing.T) {
	t.Parallel()
	server, b := newOwner(t)
	ctx, queue := t.Context(), must(b.Entity(names.MustParse("q")))(t)
	large := &message.Message{Body: make([]byte, 250<<10)}
	must(queue.Send(ctx, slices.Repeat([]*message.Message{large}, 8)...))(t)

	near, far := net.Pipe()
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(ctx, far, "") })
	frozen := &freezing{Conn: near, left: 10 << 10, frozen: make(chan struct{}), thawed: make(chan struct{})}
	conn := must(amqp.NewConn(ctx, frozen, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(keys.OperatorKeyName, secret)}))(t)
	must(must(conn.NewSession(ctx, nil))(t).NewReceiver(ctx, "q", &amqp.ReceiverOptions{Credit: 100}))(t)
	<-frozen.frozen
	check(t, near.Close())
	close(frozen.thawed)
	<-conn.Done()
	serving.Wait()

	got := must(queue.Source(broker.Main).Receive(ctx, broker.PeekLock, 100, 0))(t)
	if len(got) < 4 || got[0].DeliveryCount != 0 {
		t.Errorf("%d messages came back from a client that read none", len(got))
	}
}

// freezing stops reading after some bytes.
type freezing struct {
	net.Conn
	left           int
	frozen, thawed chan struct{}
}

func (f *freezing) Read(p []byte) (int, error) {
	if f.left <= 0 {
		close(f.frozen)
		<-f.thawed
	}
	n, err := f.Conn.Read(p)
	f.left -= n
	return n, err
}
