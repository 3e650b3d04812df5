package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"example.com/halfway/internal/testbed"
)

// HubSettings measures a hub over AMQP and HTTP, with and without TLS and on both engines.
func (Suites) HubSettings(b *Bench) {
	var figures []Figure
	for _, protocol := range []string{"AMQP", "HTTP"} {
		figures = append(figures,
			Figure{Key: protocol + "intake", Name: "Intake over " + protocol, Unit: "events/s"},
			Figure{Key: protocol + "replay", Name: "Replay over " + protocol, Unit: "events/s"})
	}
	measureSettings(b, "Event hubs in each setting", "The load is that of the table before. Over HTTP, batches are JSON and a read asks for 1,000 events.", figures,
		func(name string, node *testbed.Node, secure bool) Contender {
			amqp := hubHalfway{node, secure}
			return Contender{name, func() (Sample, error) {
				sample := Sample{}
				for protocol, server := range map[string]hubServer{"AMQP": amqp, "HTTP": hubOverHTTP{amqp, node.Operator.Token("/")}} {
					rates, err := measureHub(b, server, 700*time.Millisecond)
					if err != nil {
						return nil, fmt.Errorf("%s: %w", protocol, err)
					}
					sample[protocol+"intake"], sample[protocol+"replay"] = rates["intake"], rates["replay"]
				}
				return sample, nil
			}}
		})
}

type hubOverHTTP struct {
	hubHalfway
	token string
}

func (h hubOverHTTP) messages(name string, partition int) string {
	return fmt.Sprintf("%s/%s/partitions/%d/messages", originOf(h.node, h.secure), name, partition)
}

func (h hubOverHTTP) appender(ctx context.Context, name string, partition int) (func([]byte) error, error) {
	q := restQueue{client: h.node.HTTP(), token: h.token}
	context.AfterFunc(ctx, q.client.CloseIdleConnections)
	batch, err := json.Marshal(slices.Repeat([]struct{ Body string }{{randomText(amqpBodySize)}}, amqpBatchSize))
	return func([]byte) error {
		_, err := q.request(ctx, http.StatusCreated, http.MethodPost, h.messages(name, partition), restBatchType, batch)
		return err
	}, err
}

func (h hubOverHTTP) replay(ctx context.Context, name string, partition int, count int64) error {
	client := h.node.HTTP()
	defer client.CloseIdleConnections()
	for next := int64(0); next < count; {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint(h.messages(name, partition), "?count=1000&from=", next), nil)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", h.token)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		var events []struct {
			Body             string
			BrokerProperties struct{ SequenceNumber int64 }
		}
		err = errors.Join(json.NewDecoder(response.Body).Decode(&events), response.Body.Close())
		for _, event := range events {
			err, next = errors.Join(err, checkReplayed(next, event.BrokerProperties.SequenceNumber, len(event.Body))), next+1
		}
		if err != nil {
			return err
		}
	}
	return nil
}
