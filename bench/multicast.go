package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	client "example.com/halfway/client-agent"
	"example.com/halfway/internal/testbed"
	listener "example.com/halfway/listener-agent"
)

const multicastListeners = 100

// Multicast measures one sender and 100 listeners, each on a connection of its own.
func (Suites) Multicast(b *Bench) {
	const direct, peer, securePeer = "Halfway, direct", "NATS", "NATS, TLS"
	node := testbed.StartNode(b)
	b.Report(Table{
		Title: "Multicast to 100 listeners", Subject: viaRelay, Peers: []string{direct, peer, securePeer},
		Method: "The Go packages, encrypted end to end, beside core NATS, with and without TLS to its server. The sender waits after each burst until every listener has all of it, so nothing is dropped.",
		Figures: []Figure{
			{Key: "small", Name: "Deliveries of 128 bytes, bursts of 2,000", Unit: "1/s"},
			{Key: "large", Name: "Deliveries of 16 KiB, bursts of 50", Unit: "1/s"},
			{Key: "single", Name: "One message to all", Unit: "µs", LowerIsBetter: true},
		},
	}, b.Measure(
		multicaster(b, viaRelay, func(got func(int)) func([]byte) error {
			return halfwayMulticast(b, node, "relayed", got, client.NoDirect())
		}),
		multicaster(b, direct, func(got func(int)) func([]byte) error { return halfwayMulticast(b, node, "direct", got) }),
		multicaster(b, peer, func(got func(int)) func([]byte) error { return natsMulticast(b, got, false) }),
		multicaster(b, securePeer, func(got func(int)) func([]byte) error { return natsMulticast(b, got, true) })))
}

// multicaster measures what start returns. Its listeners call got for the messages that they receive.
func multicaster(b *Bench, name string, start func(got func(int)) (send func([]byte) error)) Contender {
	var owed atomic.Int64
	settled := make(chan struct{}, 1)
	send := start(func(count int) {
		if owed.Add(int64(-count)) == 0 {
			settled <- struct{}{}
		}
	})
	burstsASecond := func(count, size int) (float64, error) {
		message := make([]byte, size)
		return callRate(1, b.Duration(time.Second), func() error {
			owed.Add(int64(count * multicastListeners))
			for range count {
				if err := send(message); err != nil {
					return err
				}
			}
			select {
			case <-settled:
				return nil
			case <-time.After(testbed.Patience):
				return errors.New("a listener missed messages")
			}
		})
	}
	_, err := burstsASecond(1, 1) // opens the streams
	b.Must(err)
	return Contender{name, func() (Sample, error) {
		small, smallErr := burstsASecond(2000, 128)
		large, largeErr := burstsASecond(50, 16<<10)
		single, singleErr := burstsASecond(1, 128)
		return Sample{"small": small * 2000 * multicastListeners, "large": large * 50 * multicastListeners, "single": 1e6 / single}, errors.Join(smallErr, largeErr, singleErr)
	}}
}

// halfwayMulticast names its endpoint after the route that its links must have.
func halfwayMulticast(b *Bench, node *testbed.Node, path string, got func(int), options ...client.Option) func([]byte) error {
	credentials, ctx := node.Credentials(node.Operator), b.Context()
	var receivers []*listener.Receiver
	for range multicastListeners {
		receiver, err := listener.Multicast(ctx, credentials, path)
		b.Must(err)
		b.Cleanup(func() { receiver.Shutdown(ctx) })
		receivers = append(receivers, receiver)
		go func() {
			for batch, err := receiver.ReceiveBatch(context.Background()); err == nil; batch, err = receiver.ReceiveBatch(context.Background()) {
				got(len(batch))
			}
		}()
	}
	c, err := client.New(credentials, options...)
	b.Must(err)
	b.Cleanup(func() { c.Shutdown(ctx) })
	sender, err := c.Sender(ctx, path)
	b.Must(err)
	b.Cleanup(func() { sender.Close(ctx) })
	for _, receiver := range receivers {
		b.Await("the route "+path, func() error {
			if links := receiver.Status().Links; len(links) == 0 || links[0].Route != path {
				return errors.New("not yet")
			}
			return nil
		})
	}
	return func(message []byte) error { return sender.Send(ctx, message) }
}

func natsMulticast(b *Bench, got func(int), secure bool) func([]byte) error {
	address := b.FreeAddress().String()
	config := fmt.Sprintf("listen: %q\n", address)
	var options []nats.Option
	if secure {
		identity, trust := loopbackIdentity(b)
		config += fmt.Sprintf("tls { cert_file: %q, key_file: %[1]q }\n", identity)
		options = append(options, nats.Secure(trust))
	}
	b.Start(exec.Command("nats-server", "-c", b.WriteFile("nats.conf", config)))
	b.AwaitPort(address)
	connect := func() *nats.Conn {
		conn, err := nats.Connect("nats://"+address, options...)
		b.Must(err)
		b.Cleanup(conn.Close)
		return conn
	}
	for range multicastListeners {
		conn := connect()
		_, err := conn.Subscribe("bench", func(*nats.Msg) { got(1) })
		b.Must(errors.Join(err, conn.Flush()))
	}
	conn := connect()
	return func(message []byte) error { return conn.Publish("bench", message) }
}
