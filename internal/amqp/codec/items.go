package codec

import (
	"encoding/binary"
	"iter"
	"math"
)

// maxEmptyItems bounds an array whose items take no bytes, such as nulls: its
// size does not, and a few bytes could claim billions.
const maxEmptyItems = 255

// Items reads the items of a list or array, or the keys and values of a map, in
// turn. Past the last it yields null, as AMQP says of a list's trailing fields.
// It does the same after an error, so callers check Err once, at the end.
type Items struct {
	data    []byte
	err     error
	left    uint32
	element byte // the format code that an array's items share, else 0
}

// Items returns a reader of v's items. Null has none.
func (v Value) Items() Items {
	if v.IsNull() || v.code == codeList0 {
		return Items{}
	}
	if v.kind != List && v.kind != Map && v.kind != Array {
		return Items{err: ErrType}
	}
	width := sizeWidth(v.code)
	if len(v.data) < 2*width {
		return Items{err: ErrMalformed}
	}
	it := Items{data: v.data[2*width:], left: uint32(v.data[1])}
	if width == 4 {
		it.left = binary.BigEndian.Uint32(v.data[4:])
	}
	if v.kind == Array && len(it.data) > 0 {
		it.readConstructor()
	}
	limit := uint64(len(it.data))
	if it.element>>4 == codeNull>>4 {
		limit = maxEmptyItems
	}
	if uint64(it.left) > limit || v.kind == Map && it.left%2 != 0 {
		it.fail(ErrMalformed)
	}
	return it
}

// readConstructor finds an array's format code, past any descriptors.
func (it *Items) readConstructor() {
	for len(it.data) > 0 && it.data[0] == codeDescribed {
		_, rest, err := Cut(it.data[1:])
		if it.data = rest; err != nil {
			it.fail(err)
		}
	}
	if len(it.data) == 0 || kindOf(it.data[0]) == Unknown {
		it.fail(ErrMalformed)
		return
	}
	it.element, it.data = it.data[0], it.data[1:]
}

func (it *Items) fail(err error) {
	if it.err == nil {
		*it = Items{err: err}
	}
}

// Len is the number of items not yet read.
func (it *Items) Len() int { return int(it.left) }

// Err returns the first error met.
func (it *Items) Err() error { return it.err }

// Next returns the next item.
func (it *Items) Next() (v Value) {
	if it.left == 0 {
		return Value{}
	}
	it.left--
	var err error
	if it.element == 0 {
		v, it.data, err = Cut(it.data)
	} else {
		v, it.data, err = cutAs(it.element, it.data)
	}
	if err != nil {
		it.fail(err)
	}
	return v
}

// Skip passes over n items.
func (it *Items) Skip(n int) {
	for range n {
		it.Next()
	}
}

// Typed returns the next item, which must be null or of the given kind.
func (it *Items) Typed(kind Kind) Value {
	v := it.Next()
	return it.expect(v, v.kind == kind)
}

func (it *Items) expect(v Value, good bool) Value {
	if !good && !v.IsNull() {
		it.fail(ErrType)
		return Value{}
	}
	return v
}

// Bool returns the next item, a boolean that defaults to false.
func (it *Items) Bool() bool { return it.Typed(Bool).Bool() }

// TextValue returns the next item, which must be null, a string or a symbol.
func (it *Items) TextValue() Value {
	v := it.Next()
	return it.expect(v, v.IsText())
}

// Text returns a copy of the next item, a string or symbol that defaults to "".
func (it *Items) Text() string { return it.TextValue().Text() }

// Uint32 returns the next item, an integer that fits, and whether it was set.
func (it *Items) Uint32() (n uint32, set bool) {
	v := it.Next()
	wide := v.Uint()
	if it.expect(v, v.IsInteger() && wide <= math.MaxUint32).IsNull() {
		return 0, false
	}
	return uint32(wide), true
}

// Uint32Or is Uint32 for a field with a default.
func (it *Items) Uint32Or(fallback uint32) uint32 {
	if n, set := it.Uint32(); set {
		return n
	}
	return fallback
}

// All yields the items of a list or array that Validate has passed.
func (v Value) All() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for it := v.Items(); it.left > 0; {
			if !yield(it.Next()) {
				return
			}
		}
	}
}

// Pairs yields the entries of a map that Validate has passed.
func (v Value) Pairs() iter.Seq2[Value, Value] {
	return func(yield func(key, value Value) bool) {
		for it := v.Items(); v.kind == Map && it.left > 0; {
			if !yield(it.Next(), it.Next()) {
				return
			}
		}
	}
}

// Lookup returns a map's value for a string or symbol key, and whether it is there.
func (v Value) Lookup(name string) (value Value, found bool) {
	for key, value := range v.Pairs() {
		if key.Is(name) {
			return value, true
		}
	}
	return Value{}, false
}

// Get is Lookup where null and absent mean the same.
func (v Value) Get(name string) Value {
	value, _ := v.Lookup(name)
	return value
}

// Validate checks all that v holds, down to MaxDepth.
func (v Value) Validate() error { return v.validate(0) }

func (v Value) validate(depth int) error {
	if v.kind < List {
		return nil
	}
	if depth >= MaxDepth {
		return ErrTooDeep
	}
	if v.kind == Described {
		descriptor, value := v.Described()
		if err := descriptor.validate(depth + 1); err != nil {
			return err
		}
		return value.validate(depth + 1)
	}
	it := v.Items()
	if it.element>>4 == codeNull>>4 {
		it.left = 0 // nothing to check
	}
	for it.left > 0 {
		if err := it.Next().validate(depth + 1); err != nil {
			return err
		}
	}
	if len(it.data) > 0 {
		return ErrMalformed
	}
	return it.err
}
