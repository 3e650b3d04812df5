package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"io"
	"math"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

// Check reads a backup to its end, and refuses one that is cut or damaged.
func Check(r io.Reader) (Summary, error) {
	return read(r, func(_, _ []byte) error { return nil })
}

// read visits a backup's entries, whose slices are valid only during the call. They
// are known to be sound only once it has returned nil.
func read(r io.Reader, visit func(key, value []byte) error) (Summary, error) {
	d := decoder{in: bufio.NewReaderSize(r, bufferSize), sum: sha256.New()}
	summary := d.header()
	var key, value bytes.Buffer
	for d.err == nil {
		if d.take(&key, d.number(store.MaxKeySize)); key.Len() == 0 {
			break
		}
		if key.Bytes()[0] == ownKeys {
			d.damaged("a record has a reserved key")
		}
		if d.take(&value, d.number(store.MaxValueSize)); d.err == nil {
			d.err = visit(key.Bytes(), value.Bytes())
			summary.Records++
		}
	}
	d.trailer()
	summary.Bytes = d.offset
	return summary, d.err
}

// decoder does nothing once it has an error.
type decoder struct {
	in     *bufio.Reader
	sum    hash.Hash
	offset int64
	err    error
}

func (d *decoder) header() (summary Summary) {
	if start, err := d.in.Peek(len(Magic)); string(start) != Magic[:len(start)] {
		d.err = fault.New(fault.Invalid, "this is not a Halfway backup; if it was compressed, unpack it first, and if it was copied as text, copy it again as binary")
	} else if d.failed(err); d.err == nil {
		d.consume(start)
	}
	if layout := d.number(math.MaxInt32); layout > layoutVersion {
		d.newer()
	} else if layout == 0 {
		d.damaged("it has no version")
	}
	if summary.Format = int(d.number(math.MaxInt32)); summary.Format > store.FormatVersion {
		d.newer()
	} else if summary.Format == 0 {
		d.damaged("it has no format")
	}
	summary.Taken = time.Unix(d.number(1<<37), 0).UTC()
	return summary
}

func (d *decoder) trailer() {
	want := d.sum.Sum(nil)
	var got bytes.Buffer
	if d.take(&got, sha256.Size); !bytes.Equal(got.Bytes(), want) {
		d.damaged("its checksum does not match")
	}
	if d.err != nil {
		return
	}
	if _, err := d.in.Peek(1); err == nil {
		d.damaged("more follows its end")
	} else if !errors.Is(err, io.EOF) {
		d.err = err
	}
}

func (d *decoder) number(limit uint64) int64 {
	if d.err != nil {
		return 0
	}
	// A sound backup has its checksum after any number, so this much is there.
	ahead, err := d.in.Peek(binary.MaxVarintLen64)
	if d.failed(err); d.err != nil {
		return 0
	}
	n, size := binary.Uvarint(ahead)
	if size <= 0 || n > limit {
		d.damaged("a number is out of range")
		return 0
	}
	d.consume(ahead[:size])
	return int64(n)
}

// take reads size bytes. It allocates only as they arrive, since size may be a lie.
func (d *decoder) take(into *bytes.Buffer, size int64) {
	for into.Reset(); d.err == nil && int64(into.Len()) < size; {
		part, err := d.in.Peek(int(min(size-int64(into.Len()), bufferSize)))
		into.Write(part)
		d.consume(part)
		d.failed(err)
	}
}

func (d *decoder) consume(peeked []byte) {
	d.sum.Write(peeked)
	d.offset += int64(len(peeked))
	_, _ = d.in.Discard(len(peeked)) // they are in the buffer
}

func (d *decoder) failed(err error) {
	if d.err = err; errors.Is(err, io.EOF) {
		d.err = fault.New(fault.Invalid, "the backup is cut short, or damaged, after %d bytes; copy it again, or use another", d.offset+int64(d.in.Buffered()))
	}
}

func (d *decoder) damaged(how string) {
	if d.err == nil {
		d.err = fault.New(fault.Invalid, "the backup is damaged: %s; copy it again, or use another", how)
	}
}

func (d *decoder) newer() {
	d.err = fault.New(fault.Invalid, "the backup was written by a newer Halfway, or is damaged; upgrade Halfway")
}
