package codec

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func mustCut(t *testing.T, data []byte) Value {
	t.Helper()
	v, rest, err := Cut(data)
	if err == nil {
		err = v.Validate()
	}
	if err != nil || len(rest) > 0 {
		t.Fatalf("%x: %v, with %d bytes left", data, err, len(rest))
	}
	return v
}

func everyKind() []byte {
	var w Writer
	list := w.Composite(0x137000000c)
	w.Null()
	w.Bool(true)
	w.Ubyte(200)
	w.Ushort(60000)
	w.Uint(math.MaxUint32)
	w.Ulong(7)
	w.Byte(-1)
	w.Short(-300)
	w.Int(math.MinInt32)
	w.Long(math.MinInt64)
	w.Char('é')
	w.Float(1.5)
	w.Double(-2.25)
	w.Timestamp(time.UnixMilli(-1))
	w.UUID([16]byte{15: 9})
	w.Binary([]byte{1})
	w.String(strings.Repeat("s", 256))
	w.Symbol("sym")
	m := w.Map()
	w.Symbol("key")
	w.Longs([]int64{1, -2})
	w.End(m)
	w.End(list)
	return w.Data
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	descriptor, list := mustCut(t, everyKind()).Described()
	it := list.Items()
	if descriptor.Uint() != 0x137000000c || !it.Next().IsNull() || !it.Bool() {
		t.Fatal("wrong descriptor, null or boolean")
	}
	for _, want := range []struct {
		kind Kind
		n    int64
	}{
		{Ubyte, 200}, {Ushort, 60000}, {Uint, math.MaxUint32}, {Ulong, 7}, {Byte, -1}, {Short, -300},
		{Int, math.MinInt32}, {Long, math.MinInt64}, {Char, 'é'},
	} {
		if got := it.Typed(want.kind).Int(); got != want.n {
			t.Errorf("kind %d is %d, want %d", want.kind, got, want.n)
		}
	}
	if it.Next().Float() != 1.5 || it.Next().Float() != -2.25 || it.Next().Time().UnixMilli() != -1 ||
		it.Next().Bytes()[15] != 9 || !bytes.Equal(it.Next().Bytes(), []byte{1}) || len(it.Text()) != 256 || it.Text() != "sym" {
		t.Error("wrong float, time, UUID or text")
	}
	var longs []int64
	for v := range it.Next().Get("key").All() {
		longs = append(longs, v.Int())
	}
	if !slices.Equal(longs, []int64{1, -2}) || !it.Next().IsNull() || it.Err() != nil {
		t.Errorf("array %v, error %v", longs, it.Err())
	}
}

func TestCompactEncodings(t *testing.T) {
	for data, want := range map[string]int64{"\x43": 0, "\x44": 0, "\x52\xff": 255, "\x54\xff": -1, "\x55\x80": -128} {
		if v := mustCut(t, []byte(data)); !v.IsInteger() || v.Int() != want {
			t.Errorf("%x is %d, want %d", data, v.Int(), want)
		}
	}
	described := mustCut(t, []byte("\xe0\x07\x02\x00\x53\x01\x50\x05\x06"))
	if it := described.Items(); it.Next().Int() != 5 || it.Next().Int() != 6 {
		t.Error("an array of described items was misread")
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	var deep Writer
	var open []Compound
	for range MaxDepth + 1 {
		open = append(open, deep.List())
	}
	for _, c := range slices.Backward(open) {
		deep.End(c)
	}
	for name, c := range map[string]struct {
		data string
		want error
	}{
		"unknown code":        {"\x57\x00", ErrMalformed},
		"size past the end":   {"\xb0\xff\xff\xff\xff", ErrMalformed},
		"count past the size": {"\xc0\x02\x05\x40", ErrMalformed},
		"bytes left over":     {"\xc0\x03\x01\x40\x40", ErrMalformed},
		"odd map":             {"\xc1\x02\x01\x40", ErrMalformed},
		"billions of nulls":   {"\xf0\x00\x00\x00\x05\xff\xff\xff\xff\x40", ErrMalformed},
		"nested lists":        {string(deep.Data), ErrTooDeep},
		"nested descriptors":  {strings.Repeat("\x00", 1000), ErrTooDeep},
	} {
		v, _, err := Cut([]byte(c.data))
		if err == nil {
			err = v.Validate()
		}
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	whole := everyKind()
	for length := range whole {
		if _, _, err := Cut(whole[:length]); err == nil {
			t.Errorf("the first %d of %d bytes were read", length, len(whole))
		}
	}
}

func TestAFieldOfTheWrongTypeIsAnError(t *testing.T) {
	it := mustCut(t, []byte("\xc0\x05\x02\x54\xff\x52\x01")).Items()
	if _, set := it.Uint32(); set || !it.Next().IsNull() || !errors.Is(it.Err(), ErrType) {
		t.Errorf("-1 was read as a uint: %v", it.Err())
	}
}

func TestReadingAllocatesNothing(t *testing.T) {
	data := everyKind()
	if n := testing.AllocsPerRun(10, func() { mustCut(t, data) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzValue(f *testing.F) {
	f.Add(everyKind())
	f.Add([]byte("\xe0\x07\x02\x00\x53\x01\x50\x05\x06"))
	f.Fuzz(func(t *testing.T, data []byte) {
		v, rest, err := Cut(data)
		if err != nil || v.Validate() != nil {
			return
		}
		var w Writer
		if w.Value(v); !bytes.Equal(w.Data, data[:len(data)-len(rest)]) {
			t.Errorf("%x was written back as %x", data, w.Data)
		}
		visit(t, v)
	})
}

// visit calls every accessor on all that a validated value holds.
func visit(t *testing.T, v Value) {
	_, _, _, _, _, _ = v.Bool(), v.Int(), v.Float(), v.Time(), v.Text(), v.Get("key")
	switch v.Kind() {
	case Described:
		descriptor, value := v.Described()
		visit(t, descriptor)
		visit(t, value)
	case List, Map, Array:
		it := v.Items()
		for it.Len() > 0 {
			visit(t, it.Next())
		}
		if it.Err() != nil {
			t.Errorf("a validated value cannot be read: %v", it.Err())
		}
	default:
	}
}
