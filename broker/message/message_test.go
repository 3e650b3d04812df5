package message

import (
	"encoding/json"
	"math"
	"reflect"
	"testing"
	"time"
)

func everyKind() Properties {
	return Properties{
		{"null", Value{}}, {"bool", Bool(true)}, {"uint8", Unsigned(KindUint8, 255)},
		{"uint64", Unsigned(KindUint64, math.MaxUint64)}, {"int8", Signed(KindInt8, -128)}, {"int64", Int(math.MinInt64)},
		{"float32", Float32(1.1)}, {"float64", Float(-2.5)}, {"char", Char('é')}, {"time", Timestamp(time.UnixMilli(-1500))},
		{"uuid", UUID([16]byte{15: 1})}, {"binary", Binary([]byte{0, 255})}, {"empty", String("")},
		{"symbol", Symbol("s")}, {"list", Borrow(KindRaw, []byte{0x45})},
	}
}

func fullMessage() *Message {
	m := &Message{
		Durable: true, FirstAcquirer: true, TTL: time.Minute, ScheduledAt: time.UnixMilli(1e12).UTC(),
		Properties: everyKind(), BodyKind: BodySequence, Body: []byte("body"),
		DeliveryAnnotations: []byte("d"), Annotations: []byte("a"), Footer: []byte("f"),
	}
	for i, field := range m.fields() {
		*field = Int(int64(i))
	}
	return m
}

func TestEncodingKeepsEverything(t *testing.T) {
	for _, want := range []*Message{{}, {SessionID: String("")}, fullMessage()} {
		data := want.Append(nil)
		if len(data) != want.Size() {
			t.Errorf("Size is %d, but Append wrote %d bytes", want.Size(), len(data))
		}
		var got Message
		if err := got.Decode(data); err != nil || !reflect.DeepEqual(&got, want) {
			t.Errorf("decoded %+v, %v; want %+v", got, err, want)
		}
		for length := range data {
			if got.Decode(data[:length]) == nil {
				t.Errorf("the first %d of %d bytes decoded", length, len(data))
			}
		}
	}
}

func TestEncodingAllocatesNothing(t *testing.T) {
	m, into := fullMessage(), fullMessage()
	data := m.Append(nil)
	if n := testing.AllocsPerRun(10, func() { _ = into.Decode(m.Append(data[:0])) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestValuesSurviveJSON(t *testing.T) {
	text, err := json.Marshal(everyKind())
	if err != nil {
		t.Fatal(err)
	}
	var got Properties
	if err := json.Unmarshal(text, &got); err != nil || !reflect.DeepEqual(got, everyKind()) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestValuesAsText(t *testing.T) {
	want := []string{
		"", "true", "255", "18446744073709551615", "-128", "-9223372036854775808", "1.1", "-2.5", "é",
		"1969-12-31T23:59:58.5Z", "00000000-0000-0000-0000-000000000001", "AP8=", "", "s", "RQ==",
	}
	for i, p := range everyKind() {
		if got := p.Value.String(); got != want[i] {
			t.Errorf("%s is %q, want %q", p.Name, got, want[i])
		}
	}
}

func TestExactNameWinsOverOtherCase(t *testing.T) {
	p := Properties{{"Colour", Int(1)}, {"colour", Int(2)}}
	for name, want := range map[string]int{"colour": 1, "COLOUR": 0, "size": -1} {
		if got := p.Index(name); got != want {
			t.Errorf("Index(%q) = %d, want %d", name, got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(fullMessage().Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Message
		if first.Decode(data) != nil {
			return
		}
		if again := first.Append(nil); len(again) != first.Size() || second.Decode(again) != nil {
			t.Errorf("%x decodes, but not once encoded again", data)
		}
	})
}
