package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"example.com/halfway/internal/testbed"
)

// RestKinds is AMQPKinds over HTTP.
func (Suites) RestKinds(b *Bench) {
	measureSettings(b, "Kinds of entity over HTTP", "16 clients on HTTP/1.1 each send a message, lock it and complete it, in three requests."+kindsMethod, kindsFigures(),
		func(name string, node *testbed.Node, secure bool) Contender {
			origin := originOf(node, secure)
			return Contender{name, func() (sample Sample, err error) {
				sample = Sample{}
				for _, c := range kindsCases() {
					if sample[c.key], err = restCycle(b, amqpVia(b, node), origin, c); err != nil {
						return sample, fmt.Errorf("%s: %w", c.name, err)
					}
				}
				return sample, nil
			}}
		})
}

func originOf(node *testbed.Node, secure bool) string {
	if secure {
		return node.URL("")
	}
	return "http://" + node.Address
}

func restCycle(b *Bench, h amqpHalfway, origin string, c amqpCase) (rate float64, err error) {
	const clients = 16
	name, remove, err := c.create(b, h)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	q := &restQueue{
		b: b, node: h.node, client: h.node.HTTP(), token: h.node.Operator.Token(name), url: origin + "/" + name,
		bodySize: c.bodySize(), length: 700 * time.Millisecond,
	}
	defer q.client.CloseIdleConnections()

	// A client takes a free lane for each message.
	type lane struct{ header, sources []string }
	lanes := make(chan lane, clients)
	for i := range clients {
		var l lane
		if c.sessions {
			session, err := q.request(b.Context(), http.StatusCreated, http.MethodPost, fmt.Sprint(q.url, "/sessions?id=", i), "", nil)
			if err != nil {
				return 0, err
			}
			l = lane{[]string{"BrokerProperties", fmt.Sprintf(`{"SessionId":"%d"}`, i)}, []string{session}}
		}
		for reader := len(l.sources); reader < c.copies(); reader++ {
			l.sources = append(l.sources, origin+"/"+h.source(name, reader, c))
		}
		lanes <- l
	}
	body := make([]byte, c.bodySize())
	_, _ = rand.Read(body)
	cycle := func(ctx context.Context) error {
		l := <-lanes
		defer func() { lanes <- l }()
		_, err := q.request(ctx, http.StatusCreated, http.MethodPost, q.url+"/messages", "application/octet-stream", body, l.header...)
		for i := 0; err == nil && i < len(l.sources); i++ {
			err = q.lockAndComplete(ctx, l.sources[i]+"/messages")
		}
		return err
	}
	if _, _, _, err = q.repeat(clients, 4*clients, cycle); err == nil { // which makes the connections
		_, rate, _, err = q.repeat(clients, math.MaxInt64, cycle)
	}
	return rate, err
}
