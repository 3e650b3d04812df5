// Package post is POST /PATH/messages at one-way and multicast endpoints.
package post

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/oneway"
	"example.com/halfway/internal/wait"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
	"example.com/halfway/rendezvous"
)

const (
	// uploadBudget bounds the bodies that a namespace has in memory. Further ones wait, unread.
	uploadBudget  = 64 << 20
	uploadTimeout = 2 * time.Minute
	tidyInterval  = 10 * time.Second
)

// Office sends for callers without an agent. It keeps one sender for each endpoint,
// so that the messages of successive requests keep their order.
type Office struct {
	rendezvous *rendezvous.Service
	consumer   func(namespace string) *agent.Consumer

	mu       sync.Mutex
	senders  map[string]*oneway.Sender // by registry.Key; nil once closed
	accounts map[string]*account       // by namespace
}

type account struct {
	oneway.Account
	uploads *semaphore.Weighted
}

// New returns an office that opens its streams with consumer.
func New(service *rendezvous.Service, consumer func(namespace string) *agent.Consumer) *Office {
	return &Office{rendezvous: service, consumer: consumer, senders: map[string]*oneway.Sender{}, accounts: map[string]*account{}}
}

// Account returns a namespace's counts.
func (o *Office) Account(namespace string) *oneway.Account { return &o.account(namespace).Account }

func (o *Office) account(namespace string) *account {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.accounts[namespace] == nil {
		o.accounts[namespace] = &account{uploads: semaphore.NewWeighted(uploadBudget)}
	}
	return o.accounts[namespace]
}

// Serve answers 201 once the messages are queued for the listeners.
func (o *Office) Serve(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	if err := call.Allow(keys.Send, call.Path, call.Rest...); err != nil {
		return err
	}
	if r.Method != http.MethodPost || len(call.Rest) != 1 || !strings.EqualFold(call.Rest[0], "messages") {
		return fault.New(fault.NotAllowed, "/%s is a %s endpoint and stores nothing; POST to /%[1]s/messages, and receive with: halfway listen", call.Path, call.Leaf.Kind)
	}
	isBatch, limit, tooLarge := schema.IsBatch(r.Header.Get("Content-Type")), int64(oneway.MaxMessage), oneway.ErrTooLarge
	if isBatch {
		limit, tooLarge = schema.MaxBatchBytes, func() error {
			return fault.New(fault.TooLarge, "the batch is larger than %s; send fewer messages at once", schema.Size(limit))
		}
	}
	size := r.ContentLength
	if size > limit {
		return tooLarge()
	} else if size < 0 {
		size = limit
	}
	uploads := o.account(call.Namespace).uploads
	if err := uploads.Acquire(r.Context(), size); err != nil {
		return err
	}
	defer uploads.Release(size)
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(uploadTimeout))
	body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	if err != nil {
		return fault.New(fault.Invalid, "the message did not arrive whole: %w", err)
	} else if int64(len(body)) > limit {
		return tooLarge()
	}
	_ = control.SetReadDeadline(time.Time{})
	messages := [][]byte{body}
	if isBatch {
		if messages, err = bodiesOf(body); err != nil {
			return err
		}
	}
	if err := o.send(r.Context(), call, messages); err != nil {
		return err
	}
	w.WriteHeader(http.StatusCreated)
	return nil
}

func bodiesOf(batch []byte) (bodies [][]byte, err error) {
	messages, err := schema.ParseBatch(batch)
	for _, m := range messages {
		bodies = append(bodies, m.Body)
	}
	return bodies, err
}

func (o *Office) send(ctx context.Context, call *gate.Call, messages [][]byte) error {
	sender, err := o.sender(ctx, call)
	if err == nil {
		err = sender.Send(ctx, messages...)
	}
	if errors.Is(err, net.ErrClosed) {
		return fault.New(fault.Unavailable, "the listeners have just changed, or the node is shutting down; try again")
	}
	return err
}

func (o *Office) sender(ctx context.Context, call *gate.Call) (*oneway.Sender, error) {
	key, path := registry.Key(call.Namespace, call.Path), call.Path
	o.mu.Lock()
	sender := o.senders[key]
	o.mu.Unlock()
	if sender != nil {
		return sender, nil
	}
	// Asking the rendezvous itself, so that a listener is present as soon as it is ready.
	exchange := o.rendezvous.Exchange(call.Namespace)
	made, err := oneway.NewSender(ctx, o.consumer(call.Namespace), path, o.Account(call.Namespace),
		func(ctx context.Context) (wire.Endpoint, <-chan struct{}, error) { return exchange.Resolve(ctx, path) })
	if err != nil {
		return nil, err
	}
	o.mu.Lock()
	if o.senders != nil && o.senders[key] == nil {
		o.senders[key] = made
	}
	sender = o.senders[key]
	o.mu.Unlock()
	if sender != made {
		made.Close(ctx)
	}
	if sender == nil {
		return nil, net.ErrClosed
	}
	return sender, nil
}

// Tidy forgets the endpoints that have lost their listeners, and deleted namespaces, until ctx ends.
func (o *Office) Tidy(ctx context.Context) {
	for range wait.Every(ctx, tidyInterval) {
		var idle []*oneway.Sender
		o.mu.Lock()
		maps.DeleteFunc(o.senders, func(_ string, sender *oneway.Sender) bool {
			if sender.Listening() {
				return false
			}
			idle = append(idle, sender)
			return true
		})
		maps.DeleteFunc(o.accounts, func(namespace string, _ *account) bool { return o.rendezvous.Keys.Namespace(namespace) == nil })
		o.mu.Unlock()
		closeAll(ctx, idle)
	}
}

// Drain refuses further messages, and delivers those in hand for as long as ctx allows.
func (o *Office) Drain(ctx context.Context) {
	o.mu.Lock()
	senders := slices.Collect(maps.Values(o.senders))
	o.senders = nil
	o.mu.Unlock()
	closeAll(ctx, senders)
}

func closeAll(ctx context.Context, senders []*oneway.Sender) {
	var closing sync.WaitGroup
	for _, sender := range senders {
		closing.Go(func() { sender.Close(ctx) })
	}
	closing.Wait()
}
