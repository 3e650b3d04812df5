package eventhubs

import (
	"context"
	"encoding/binary"
	"errors"
	"strconv"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/servicebus"
	"example.com/halfway/internal/frontend/servicebus/convert"
	"example.com/halfway/internal/wait"
)

const (
	epochProperty = "com.microsoft:epoch"
	// runtimeMetric asks for the partition's last event with every delivery.
	runtimeMetric = "com.microsoft:enable-receiver-runtime-metric"
	// turnBytes is how much a link sends before it looks at its connection's congestion again.
	turnBytes = 128 << 10
)

// receiver is a link on which a client reads a partition.
type receiver struct {
	conn       *amqp.Conn
	link       *amqp.Link
	reader     *broker.Reader
	tracksLast bool
	ready      chan struct{}

	// run's own.
	events     []encodedEvent
	heads      codec.Writer
	deliveries uint64
}

// encodedEvent is a delivery whose head ends at an offset in receiver.heads.
type encodedEvent struct {
	headEnd int
	tail    []byte
}

func attachReceiver(c *servicebus.Client, link *amqp.Link, hub *broker.EventHub, options broker.ReadOptions) (err error) {
	if options.From, err = startOf(link.Filter); err != nil {
		return err
	}
	if epoch := link.Properties.Get(epochProperty); epoch.IsInteger() {
		options.Epoch = new(epoch.Int())
	}
	r := &receiver{conn: c.Conn(), link: link, tracksLast: link.Desires(runtimeMetric), ready: make(chan struct{}, 1)}
	r.reader, err = hub.Open(options)
	// The Go client knows that it has lost a partition only when an attached link ends.
	if err == nil || errors.Is(err, fault.Stolen) {
		link.Produce(amqp.Terms{Filter: link.Filter, Settled: true}, r)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.Context())
	stopped := make(chan struct{})
	c.Go(func() {
		err := r.run(ctx)
		r.reader.Close()
		close(stopped)
		link.Close(servicebus.DetachError(err))
	})
	// Once a client has closed its exclusive reader, the partition must be free.
	link.OnDetach(func() {
		cancel()
		<-stopped
	})
	return nil
}

// Ready implements amqp.Producer.
func (r *receiver) Ready() {
	wait.Nudge(r.ready)
}

// Disposition implements amqp.Producer. No outcome changes a log.
func (r *receiver) Disposition(sent amqp.Sent, _ *amqp.State) { sent.Settle(amqp.Verdict(nil)) }

// run feeds the link until ctx ends or the reader fails.
func (r *receiver) run(ctx context.Context) error {
	for ctx.Err() == nil {
		credit, drain := r.link.Credit()
		sent, err := r.turn(ctx, credit)
		switch {
		case err != nil:
			return err
		case sent > 0:
			continue
		case drain:
			r.link.Drained()
		}
		select {
		case <-ctx.Done():
		case <-r.ready:
		case <-r.reader.Changed():
		}
	}
	return nil
}

// turn sends some of the events that are there, in one write.
func (r *receiver) turn(ctx context.Context, credit int) (int, error) {
	var extras convert.Extras
	bodies := 0
	read, err := r.reader.Read(ctx, credit, func(event *broker.Event) bool {
		if r.tracksLast && extras.DeliveryAnnotations == nil {
			extras.DeliveryAnnotations = annotateLast(r.reader.Last())
		}
		extras.Offset = strconv.FormatInt(event.Offset, 10)
		tail := convert.Encode(&r.heads, &event.Message, &extras)
		r.events, bodies = append(r.events, encodedEvent{len(r.heads.Data), tail}), bodies+len(tail)
		return bodies+len(r.heads.Data) < turnBytes
	})
	if read == 0 {
		return 0, err
	}
	r.conn.Gather(func() {
		start := 0
		for _, event := range r.events {
			var tag amqp.Tag
			r.deliveries++
			binary.BigEndian.PutUint64(tag[:], r.deliveries)
			r.link.Send(tag, r.heads.Data[start:event.headEnd], event.tail) // if the link has ended, so will ctx
			start = event.headEnd
		}
	})
	clear(r.events)
	r.events, r.heads.Data = r.events[:0], r.heads.Data[:0]
	return read, err
}

func annotateLast(last broker.Place) []byte {
	var w codec.Writer
	entry := func(key string) *codec.Writer {
		w.Symbol(key)
		return &w
	}
	describeLast(entry, last)
	entry("runtime_info_retrieval_time_utc").Timestamp(time.Now())
	return w.Data
}
