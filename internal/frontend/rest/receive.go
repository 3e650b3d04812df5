package rest

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/frontend/rest/schema"
)

// taker is a source, or a session that is held in it.
type taker interface {
	Receive(ctx context.Context, mode broker.Mode, limit int, wait time.Duration) ([]broker.Delivery, error)
	ReceiveDeferred(ctx context.Context, mode broker.Mode, sequences ...int64) ([]broker.Delivery, error)
}

func (x *request) taker() (taker, error) {
	if x.pattern[0] == "sessions" {
		return x.session()
	}
	return x.source, nil
}

func (x *request) mode() broker.Mode {
	if x.r.Method == http.MethodDelete {
		return broker.ReceiveAndDelete
	}
	return broker.PeekLock
}

func (x *request) receive() error {
	count, err := x.number("count", 1, 1, schema.MaxReceiveCount)
	if err != nil {
		return err
	}
	from, err := x.taker()
	if err != nil {
		return err
	}
	lock, err := x.seconds("lockduration", 0)
	if err != nil {
		return err
	}
	p, err := x.startReading()
	if err != nil {
		return err
	}
	defer p.stop()
	var deliveries []broker.Delivery
	if lock > 0 && x.mode() == broker.PeekLock && from == taker(x.source) {
		deliveries, err = x.source.ReceiveLocked(p.ctx, lock, int(count), p.wait)
	} else {
		deliveries, err = from.Receive(p.ctx, x.mode(), int(count), p.wait)
	}
	if err != nil {
		return err
	}
	if len(deliveries) == 0 {
		return x.nothingCame(p)
	}
	return x.deliver(deliveries)
}

func (x *request) receiveDeferred() error {
	sequence, err := x.sequence()
	if err != nil {
		return err
	}
	from, err := x.taker()
	if err != nil {
		return err
	}
	if _, err := x.tenant.readable(); err != nil {
		return err
	}
	deliveries, err := from.ReceiveDeferred(x.r.Context(), x.mode(), sequence)
	if err != nil {
		return err
	}
	return x.deliver(deliveries)
}

// deliver answers with one message as body and headers or, if the request gave
// a count, with a JSON array.
func (x *request) deliver(deliveries []broker.Delivery) error {
	status := http.StatusCreated
	if x.mode() == broker.ReceiveAndDelete {
		status = http.StatusOK
	}
	if x.query.Has("count") {
		return x.deliverJSON(status, deliveries)
	}
	d, header := &deliveries[0], x.w.Header()
	system := propertiesOf(d)
	if schema.WriteHeader(header, system, d.Properties); system.LockToken != "" {
		location := x.url(fmt.Sprintf("/messages/%d", d.Sequence))
		header.Set("Location", location+"/"+system.LockToken)
		if x.entity.Kind() == broker.Buffer {
			header.Set("X-MS-Message-Location", location)
			header.Set("X-MS-Lock-ID", system.LockToken)
			header.Set("X-MS-Lock-Location", x.url("/messages/"+bufferLocks+"/"+system.LockToken))
		}
	}
	return x.answer(status, plainBody(&d.Message))
}

func propertiesOf(d *broker.Delivery) schema.BrokerProperties {
	system := schema.BrokerPropertiesOf(&d.Message)
	if d.Token != (broker.Token{}) {
		system.LockToken, system.LockedUntil = d.Token.String(), schema.Time(d.LockedUntil)
	}
	return system
}

// deliverJSON writes the array piece by piece, so that a large body is never copied.
func (x *request) deliverJSON(status int, deliveries []broker.Delivery) error {
	const largestText = 1 << 20
	size := 0
	for i := range deliveries {
		size += deliveries[i].Size()
	}
	defer x.tenant.answer(x.w, int64(size))()
	x.w.Header().Set("Content-Type", "application/json")
	x.begin(status)
	out := bufio.NewWriterSize(x.w, 32<<10)
	write := func(text string) { _, _ = out.WriteString(text) } // a failure means that the caller has gone
	write("[")
	for i := range deliveries {
		if i > 0 {
			write(",")
		}
		d := &deliveries[i]
		m, body := schema.Message{BrokerProperties: propertiesOf(d), UserProperties: schema.Properties(d.Properties)}, plainBody(&d.Message)
		if write("{"); len(body) <= largestText {
			m.SetBody(body)
		} else {
			write(`"BodyBase64":"`)
			encoder := base64.NewEncoder(base64.StdEncoding, out)
			_, _ = encoder.Write(body)
			_ = encoder.Close()
			write(`",`)
		}
		fields, _ := json.Marshal(m) // its types cannot fail
		_, _ = out.Write(fields[1:])
	}
	write("]\n")
	_ = out.Flush()
	return nil
}

// plainBody returns the text or bytes that an AMQP sender meant. A body of any
// other type, such as a map, stays as AMQP encodes it.
func plainBody(m *message.Message) []byte {
	var sections amqp.Message
	switch {
	case m.BodyKind == message.BodyData || sections.Parse(m.Body) != nil:
		return m.Body
	case m.BodyKind == message.BodyParts:
		return slices.Concat(slices.Collect(sections.Data())...)
	case m.BodyKind == message.BodyValue && (sections.Value.IsText() || sections.Value.Kind() == codec.Binary):
		return sections.Value.Bytes()
	case m.BodyKind == message.BodyValue && sections.Value.IsNull():
		return nil
	default:
		return m.Body
	}
}

func (x *request) peek() error {
	from, err := x.number("from", 0, 0, math.MaxInt64)
	if err != nil {
		return err
	}
	count, err := x.number("count", 10, 1, schema.MaxPeekCount)
	if err != nil {
		return err
	}
	if _, err := x.tenant.readable(); err != nil {
		return err
	}
	var deliveries []broker.Delivery
	if x.query.Has("session") {
		deliveries, err = x.source.PeekSession(x.r.Context(), x.query.Get("session"), from, int(count))
	} else {
		deliveries, err = x.source.Peek(x.r.Context(), from, int(count))
	}
	if err != nil {
		return err
	}
	return x.deliverJSON(http.StatusOK, deliveries)
}
