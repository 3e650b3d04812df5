package node

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/datagram"
	"example.com/halfway/internal/wait"
	"example.com/halfway/relay"
	"example.com/halfway/rendezvous"
)

// ends is the node as a party to links: the consumer for callers without an agent,
// and the listener for Azure's. Each namespace has its own budget.
type ends struct {
	service  *rendezvous.Service
	log      *slog.Logger
	identity *relay.Identity

	mu          sync.Mutex
	byNamespace map[string]*end
	dropped     int64 // datagrams, in namespaces that have been deleted
}

type end struct {
	agent.End
	consumer *agent.Consumer
	backlog  datagram.Backlog
}

// in returns the node's end in a namespace that has endpoints.
func (e *ends) in(namespace string) *end {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byNamespace[namespace] == nil {
		party := agent.End{Exchange: e.service.Exchange(namespace), Identity: e.identity, Budget: new(relay.Budget), Log: e.log}
		e.byNamespace[namespace] = &end{End: party, consumer: agent.NewConsumer(party, nil)}
	}
	return e.byNamespace[namespace]
}

// consumer returns what opens streams for callers without an agent.
func (e *ends) consumer(namespace string) *agent.Consumer { return e.in(namespace).consumer }

func (e *ends) backlog(namespace string) *datagram.Backlog { return &e.in(namespace).backlog }

func (e *ends) droppedDatagrams() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	dropped := e.dropped
	for _, end := range e.byNamespace {
		dropped += end.backlog.Dropped()
	}
	return dropped
}

// tidy closes the ends of deleted namespaces once nothing uses them, until ctx ends.
func (e *ends) tidy(ctx context.Context) {
	for range wait.Every(ctx, time.Minute) {
		var unused []*end
		e.mu.Lock()
		for namespace, end := range e.byNamespace {
			if e.service.Keys.Namespace(namespace) == nil && len(end.consumer.Names()) == 0 {
				unused, e.dropped = append(unused, end), e.dropped+end.backlog.Dropped()
				delete(e.byNamespace, namespace)
			}
		}
		e.mu.Unlock()
		for _, end := range unused {
			end.consumer.Close(ctx)
		}
	}
}

// traffic is what has passed for a namespace's callers without an agent.
func (e *ends) traffic(namespace string) int64 {
	e.mu.Lock()
	end := e.byNamespace[namespace]
	e.mu.Unlock()
	if end == nil {
		return 0
	}
	return end.consumer.Traffic()
}

func (e *ends) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	var closing sync.WaitGroup
	for _, end := range e.byNamespace {
		closing.Go(func() { end.consumer.Close(context.Background()) })
	}
	closing.Wait()
}
