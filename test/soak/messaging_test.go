//go:build linux && amd64

package soak_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/test/tools/ledger"
)

const entities = `{"entities": [
	{"kind": "queue", "path": "queue", "lock": "5s", "maxDeliveries": 1000},
	{"kind": "queue", "path": "amqp", "detectDuplicates": true, "duplicateWindow": "1h", "lock": "5s", "maxDeliveries": 1000},
	{"kind": "queue", "path": "forwarded", "lock": "5s", "maxDeliveries": 1000},
	{"kind": "queue", "path": "sink"},
	{"kind": "topic", "path": "topic"},
	{"kind": "subscription", "path": "topic/subscriptions/own", "lock": "5s", "maxDeliveries": 1000},
	{"kind": "subscription", "path": "topic/subscriptions/on", "forwardTo": "forwarded"}]}`

func (r *rig) exchangeMessages() {
	operator := r.nodes[0].Operator
	operator.WithInput(entities).Run("apply", "-")
	operator.Run("hub", "create", "hub", "--partitions", "2")
	r.overHTTP("queue", "queue")
	r.overHTTP("topic", "topic/subscriptions/own", "forwarded")
	r.overAMQP("amqp")
	r.throughHub("hub", "0", "1")
}

func newBody(random *rand.Rand) string {
	return fmt.Sprintf("%016x", random.Uint64()) + strings.Repeat("x", random.IntN(1<<random.IntN(15)))
}

// nameOf stands for a body in a ledger, which would otherwise hold them all.
func nameOf(body string) string { return fmt.Sprintf("%.16s %.8x", body, sha256.Sum256([]byte(body))) }

// account starts senders, and makes a ledger's verdict the outcome of the work.
func (r *rig) account(name string, l *ledger.Ledger, send func(*rand.Rand, string) bool, drain func()) {
	for range 2 {
		r.loop(50*time.Millisecond, func(random *rand.Rand) {
			body := newBody(random)
			l.Send(nameOf(body), func() bool { return send(random, body) })
		})
	}
	r.works = append(r.works, work{name, func() int64 { return int64(l.Progress()) }, true, func() {
		drain()
		if broken := l.Broken(); len(broken) > 0 {
			r.Errorf("%s broke %d promises: %q", name, len(broken), broken[:min(len(broken), 10)])
		}
	}})
}

func (r *rig) poster(path string) func(*rand.Rand, string) bool {
	return func(random *rand.Rand, body string) bool {
		return r.request(random, "POST", path+"/messages", body).Status == http.StatusCreated
	}
}

func (r *rig) receive(random *rand.Rand, l *ledger.Ledger, outlet string) bool {
	locked := r.request(random, "POST", outlet+"/messages/head?timeout=1", "")
	lock, err := url.Parse(locked.Header.Get("Location"))
	if err != nil || locked.Status != http.StatusCreated {
		return false
	}
	l.Receive(outlet, nameOf(locked.Body), func() bool {
		// Some receivers die, and leave their lock to run out.
		return random.IntN(100) > 0 && r.request(random, "DELETE", lock.EscapedPath()[1:], "").Status == http.StatusOK
	})
	return true
}

func (r *rig) drain(l *ledger.Ledger, outlets ...string) {
	for _, outlet := range outlets {
		testbed.Eventually(r, outlet+" is empty", func() bool {
			for r.request(r.random, "GET", outlet+"/messages?count=1", "").Body != "[]\n" {
				if !r.receive(r.random, l, outlet) {
					return false
				}
			}
			return true
		})
	}
}

func (r *rig) overHTTP(inlet string, outlets ...string) {
	l := ledger.New(outlets...)
	for _, outlet := range outlets {
		for range 3 {
			r.loop(10*time.Millisecond, func(random *rand.Rand) { r.receive(random, l, outlet) })
		}
	}
	r.account(inlet, l, r.poster(inlet), func() { r.drain(l, outlets...) })
}

// overAMQP uses Azure's client, which dials through a line. It sends again when in
// doubt, so the queue must detect duplicates.
func (r *rig) overAMQP(queue string) {
	options := &azservicebus.ClientOptions{
		TLSConfig: r.nodes[0].TLS(), RetryOptions: azservicebus.RetryOptions{RetryDelay: 100 * time.Millisecond, MaxRetryDelay: time.Second},
	}
	connection := r.nodes[0].Operator.ConnectionString()
	var mu sync.Mutex // guards the next two
	var client *azservicebus.Client
	var sender *azservicebus.Sender
	send := func(_ *rand.Rand, body string) bool {
		mu.Lock()
		defer mu.Unlock()
		var err error
		if client == nil {
			if client, err = azservicebus.NewClientFromConnectionString(connection, options); err == nil {
				sender, err = client.NewSender(queue, nil)
			}
			if err != nil {
				r.Error(err)
				return false
			}
		}
		ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
		defer cancel()
		if err = sender.SendMessage(ctx, &azservicebus.Message{Body: []byte(body), MessageID: new(body[:16])}, nil); ctx.Err() != nil {
			go client.Close(ctx) // by itself it would take a minute to give up on a silent line
			client = nil
		}
		return err == nil
	}
	l := ledger.New(queue)
	r.loop(10*time.Millisecond, func(random *rand.Rand) { r.receive(random, l, queue) })
	r.account(queue, l, send, func() {
		if client != nil {
			_ = client.Close(r.Context())
		}
		r.drain(l, queue)
	})
}

func (r *rig) throughHub(hub string, partitions ...string) {
	l := ledger.New(hub)
	next := make([]atomic.Int64, len(partitions))
	read := func(random *rand.Rand, i int) (status int) {
		answer := r.request(random, "GET", fmt.Sprintf("%s/partitions/%s/messages?timeout=1&from=%d", hub, partitions[i], next[i].Load()), "")
		var events []struct {
			Body             string
			BrokerProperties struct{ SequenceNumber int64 }
		}
		_ = json.Unmarshal([]byte(answer.Body), &events) // a refusal has none
		for _, event := range events {
			if want := next[i].Swap(event.BrokerProperties.SequenceNumber + 1); event.BrokerProperties.SequenceNumber != want {
				r.Errorf("partition %d has event %d in place of %d", i, event.BrokerProperties.SequenceNumber, want)
			}
			l.Receive(hub, nameOf(event.Body), func() bool { return true })
		}
		return answer.Status
	}
	for i := range partitions {
		r.loop(100*time.Millisecond, func(random *rand.Rand) { read(random, i) })
	}
	r.account(hub, l, r.poster(hub), func() {
		for i := range partitions {
			testbed.Eventually(r, "the hub has been read", func() bool { return read(r.random, i) == http.StatusNoContent })
		}
		r.nodes[0].Operator.Run("hub", "update", hub, "--retention", "1s")
	})
}
