package node

import (
	"context"
	"log/slog"
	"sync"

	"example.com/halfway/internal/agent"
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
}

type end struct {
	agent.End
	consumer *agent.Consumer
}

// in returns the node's end in a namespace that has endpoints.
func (e *ends) in(namespace string) *end {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byNamespace[namespace] == nil {
		party := agent.End{Exchange: e.service.Exchange(namespace), Identity: e.identity, Budget: new(relay.Budget), Log: e.log}
		e.byNamespace[namespace] = &end{party, agent.NewConsumer(party, nil)}
	}
	return e.byNamespace[namespace]
}

// consumer returns what opens streams for callers without an agent.
func (e *ends) consumer(namespace string) *agent.Consumer { return e.in(namespace).consumer }

func (e *ends) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	var closing sync.WaitGroup
	for _, end := range e.byNamespace {
		closing.Go(func() { end.consumer.Close(context.Background()) })
	}
	closing.Wait()
}
