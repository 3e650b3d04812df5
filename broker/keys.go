package broker

import (
	"encoding/binary"

	"example.com/halfway/internal/store"
)

// The letters of the key layout in the package's description.
const (
	areaDefinitions = 'd'
	areaEpoch       = 'e'
	areaIndex       = 'i'
	areaPacks       = 'p'
	areaAhead       = 'w'

	recordAbandoned = 'a'
	recordCounter   = 'c'
	recordPage      = 'm'
	recordSession   = 's'
	recordDuplicate = 'u'
)

// keyspace is the prefix of a namespace's keys. Its methods append a key to buf.
type keyspace string

func keyspaceOf(namespace string) keyspace { return keyspace(store.MessagePrefix(namespace)) }

func (k keyspace) area(buf []byte, area byte) []byte { return append(append(buf, k...), area) }

func (k keyspace) numbered(buf []byte, area byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(k.area(buf, area), number)
}

func (k keyspace) record(buf []byte, entity uint64, record byte) []byte {
	return append(k.numbered(buf, areaIndex, entity), record)
}

func appendInt(buf []byte, n int64) []byte { return binary.BigEndian.AppendUint64(buf, uint64(n)) }

// fields reads the fields of a key or record. It yields zeros once
// it has run short, so callers check only at the end.
type fields struct {
	data  []byte
	short bool
}

func (f *fields) take(length int) []byte {
	if length > len(f.data) {
		f.data, f.short = nil, true
		return make([]byte, length)
	}
	taken := f.data[:length]
	f.data = f.data[length:]
	return taken
}

func (f *fields) byte() byte     { return f.take(1)[0] }
func (f *fields) uint64() uint64 { return binary.BigEndian.Uint64(f.take(8)) }
func (f *fields) int() int64     { return int64(f.uint64()) }
func (f *fields) text() []byte   { return f.take(int(min(f.number(), uint64(len(f.data)+1)))) }

func (f *fields) number() uint64 {
	n, size := binary.Uvarint(f.data)
	if size <= 0 {
		f.data, f.short = nil, true
		return 0
	}
	f.data = f.data[size:]
	return n
}

func appendText(buf []byte, text string) []byte {
	return append(binary.AppendUvarint(buf, uint64(len(text))), text...)
}
