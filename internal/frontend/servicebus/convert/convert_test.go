package convert

import (
	"math"
	"reflect"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/amqp/codec"
)

func marshal(t testing.TB, m *goamqp.Message) []byte {
	t.Helper()
	payload, err := m.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return payload
}

func decodeOne(t *testing.T, payload []byte) *message.Message {
	t.Helper()
	messages, err := new(Decoder).Decode(0, payload)
	if err != nil {
		t.Fatalf("%x: %v", payload, err)
	}
	return messages[0]
}

func encodeWhole(m *message.Message) []byte {
	var w codec.Writer
	tail := Encode(&w, m, &Extras{})
	return append(w.Data, tail...)
}

func typical() *goamqp.Message {
	return &goamqp.Message{
		Header:                &goamqp.MessageHeader{Durable: true, TTL: time.Minute},
		Annotations:           goamqp.Annotations{partitionKey: "p", scheduledTime: time.UnixMilli(5000), "x-own": 1},
		Properties:            &goamqp.MessageProperties{MessageID: "id", GroupID: new("session"), ContentType: new("a/b")},
		ApplicationProperties: map[string]any{"n": 1, "text": "t"},
		Data:                  [][]byte{[]byte("body")},
		Footer:                goamqp.Annotations{"f": true},
	}
}

// go-amqp has no decimal or char, and reads a symbol as a string.
func TestRareTypesPassUnchanged(t *testing.T) {
	for _, encoded := range []string{"\x74abcd", "\x84abcdefgh", "\x94abcdefghijklmnop", "\x73\x00\x01\xf6\x00", "\xa3\x01s", "\x00\xa3\x03uri\xa1\x01x"} {
		v, _, _ := codec.Cut([]byte(encoded))
		var w codec.Writer
		if WriteValue(&w, Value(v)); string(w.Data) != encoded {
			t.Errorf("%x came back as %x", encoded, w.Data)
		}
	}
}

func TestALongTimeToLiveIsReadFromTheTimes(t *testing.T) {
	const year = 365 * 24 * time.Hour
	created := time.UnixMilli(1e12)
	m := decodeOne(t, marshal(t, &goamqp.Message{
		Header:     &goamqp.MessageHeader{TTL: math.MaxUint32 * time.Millisecond},
		Properties: &goamqp.MessageProperties{CreationTime: &created, AbsoluteExpiryTime: new(created.Add(year))},
	}))
	if m.TTL != year {
		t.Errorf("the time to live is %v", m.TTL)
	}
}

func TestConvertingAllocatesNothing(t *testing.T) {
	one := marshal(t, typical())
	batch := marshal(t, &goamqp.Message{Data: [][]byte{one, one}})
	var d Decoder
	var w codec.Writer
	if n := testing.AllocsPerRun(10, func() {
		messages, err := d.Decode(BatchFormat, batch)
		if err != nil || len(messages) != 2 {
			t.Fatal(len(messages), err)
		}
		w.Data = w.Data[:0]
		Encode(&w, messages[1], &Extras{})
		d.Reset()
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// FuzzDecode wants whatever is accepted to be deliverable, and to mean the same when it is sent on.
func FuzzDecode(f *testing.F) {
	f.Add(marshal(f, typical()))
	f.Add(marshal(f, &goamqp.Message{Value: map[string]any{"k": []int32{1}}}))
	f.Add(marshal(f, &goamqp.Message{Data: [][]byte{marshal(f, typical()), {}}}))
	f.Fuzz(func(t *testing.T, payload []byte) {
		for _, format := range []uint32{0, BatchFormat} {
			messages, err := new(Decoder).Decode(format, payload)
			for i := 0; err == nil && i < len(messages); i++ {
				once := encodeWhole(decodeOne(t, encodeWhole(messages[i])))
				if twice := encodeWhole(decodeOne(t, once)); !reflect.DeepEqual(once, twice) {
					t.Errorf("%x became %x", once, twice)
				}
			}
		}
	})
}
