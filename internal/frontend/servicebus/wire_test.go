package servicebus

import (
	"encoding/binary"
	"io"
	"maps"
	"net"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"

	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/sas"
)

// Descriptors, from the specification.
const (
	frameOpen, frameBegin, frameAttach, frameFlow, frameTransfer, frameDisposition, frameDetach = 0x10, 0x11, 0x12, 0x13, 0x14, 0x15, 0x16

	typeSource, typeTarget, typeCoordinator, typeDeclare, typeDischarge, typeTransactional = 0x28, 0x29, 0x30, 0x31, 0x32, 0x34
)

// peer writes its own frames, since go-amqp has no transactions. It does one thing at a time.
type peer struct {
	t              *testing.T
	socket         net.Conn
	frames         chan []byte
	handles, sends uint32
	transaction    []byte // that its transfers are part of
}

func newPeer(t *testing.T, socket net.Conn) *peer {
	p := &peer{t: t, socket: socket, frames: make(chan []byte, 64)}
	t.Cleanup(func() {
		_ = socket.Close()
		for range p.frames {
		}
	})
	go func() {
		defer close(p.frames)
		header := make([]byte, 8)
		for _, err := io.ReadFull(socket, header); err == nil; {
			if _, err = io.ReadFull(socket, header); err == nil {
				body := make([]byte, binary.BigEndian.Uint32(header)-8)
				_, err = io.ReadFull(socket, body)
				p.frames <- body
			}
		}
	}()
	must(socket.Write([]byte("AMQP\x00\x01\x00\x00")))(t)
	p.send(frameOpen, nil, func(w *codec.Writer) { w.String("peer") })
	p.send(frameBegin, nil, func(w *codec.Writer) { w.Null(); w.Uint(0); w.Uint(1 << 30); w.Uint(1 << 30) })
	return p
}

func composite(w *codec.Writer, descriptor uint64, fields func(*codec.Writer)) {
	list := w.Composite(descriptor)
	fields(w)
	w.End(list)
}

func (p *peer) send(descriptor uint64, payload []byte, fields func(*codec.Writer)) {
	w := codec.Writer{Data: []byte{0, 0, 0, 0, 2, 0, 0, 0}}
	composite(&w, descriptor, fields)
	frame := append(w.Data, payload...)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)))
	must(p.socket.Write(frame))(p.t)
}

func (p *peer) expect(want uint64) (codec.Items, []byte) {
	p.t.Helper()
	for frame := range p.frames {
		body, payload, _ := codec.Cut(frame)
		if descriptor, list := body.Described(); descriptor.Uint() == want {
			return list.Items(), payload
		}
	}
	p.t.Fatalf("the connection ended before a frame of type %#x", want)
	return codec.Items{}, nil
}

// attach opens a link whose other end is "" for the coordinator. more writes the fields after the target.
func (p *peer) attach(address string, receiver bool, source, more func(*codec.Writer)) (handle uint32) {
	p.handles++
	p.send(frameAttach, nil, func(w *codec.Writer) {
		w.String(address)
		w.Uint(p.handles)
		w.Bool(receiver)
		w.Nulls(2)
		composite(w, typeSource, func(w *codec.Writer) { w.String(address); source(w) })
		if address == "" {
			composite(w, typeCoordinator, nothing)
		} else {
			composite(w, typeTarget, func(w *codec.Writer) { w.String(address) })
		}
		more(w)
	})
	return p.handles
}

func nothing(*codec.Writer) {}

func (p *peer) sender(address string) uint32 { return p.attach(address, false, nothing, nothing) }

// node opens a pair of links, and returns the one for requests.
func (p *peer) node(address string) uint32 {
	replies := p.attach(address, true, nothing, nothing)
	p.send(frameFlow, nil, func(w *codec.Writer) {
		for _, n := range []uint32{0, 1 << 30, 0, 1 << 30, replies, 0, 1 << 30} {
			w.Uint(n)
		}
	})
	return p.sender(address)
}

func (p *peer) post(handle uint32, payload []byte) {
	p.send(frameTransfer, payload, func(w *codec.Writer) {
		w.Uint(handle)
		w.Uint(p.sends)
		if w.Nulls(5); p.transaction != nil {
			composite(w, typeTransactional, func(w *codec.Writer) { w.Binary(p.transaction) })
		}
	})
	p.sends++
}

// transfer returns the condition with which a message is rejected, or else the id of a transaction that it declares.
func (p *peer) transfer(handle uint32, payload []byte) (condition string, id []byte) {
	p.t.Helper()
	p.post(handle, payload)
	fields, _ := p.expect(frameDisposition)
	fields.Skip(4)
	descriptor, list := fields.Next().Described()
	if fields = list.Items(); descriptor.Uint() == typeTransactional {
		fields.Skip(1)
		descriptor, list = fields.Next().Described()
		fields = list.Items()
	}
	if descriptor.Uint() == uint64(amqp.Rejected) {
		return conditionOf(fields.Next()), nil
	}
	return "", fields.Next().Bytes()
}

func conditionOf(failure codec.Value) string {
	_, list := failure.Described()
	fields := list.Items()
	return fields.Text()
}

func (p *peer) control(coordinator uint32, descriptor uint64, id []byte) (condition string, _ []byte) {
	p.t.Helper()
	var w codec.Writer
	w.Descriptor(amqp.SectionValue)
	composite(&w, descriptor, func(w *codec.Writer) {
		if id != nil {
			w.Binary(id)
		}
	})
	p.transaction = nil
	return p.transfer(coordinator, w.Data)
}

func encoded(t *testing.T, m *goamqp.Message) []byte { return must(m.MarshalBinary())(t) }

func (p *peer) request(node uint32, operation string, body any, properties map[string]any) {
	all := map[string]any{"operation": operation}
	maps.Copy(all, properties)
	p.post(node, encoded(p.t, &goamqp.Message{ApplicationProperties: all, Value: body}))
}

func (p *peer) reply() (status int32, body map[string]any) {
	p.t.Helper()
	_, payload := p.expect(frameTransfer)
	var m goamqp.Message
	check(p.t, m.UnmarshalBinary(payload))
	for _, name := range []string{"statusCode", "status-code"} {
		if code, found := m.ApplicationProperties[name].(int32); found {
			status = code
		}
	}
	body, _ = m.Value.(map[string]any)
	return status, body
}

func (p *peer) ask(node uint32, operation string, body map[string]any) (status int32, _ map[string]any) {
	p.t.Helper()
	p.request(node, "com.microsoft:"+operation, body, nil)
	return p.reply()
}

func (p *peer) putToken(node uint32, audience string) (status int32) {
	p.t.Helper()
	p.request(node, "put-token", sas.Sign("sb://host/", keys.OperatorKeyName, secret, time.Now().Add(time.Hour)), map[string]any{"name": audience})
	status, _ = p.reply()
	return status
}
