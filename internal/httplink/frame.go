package httplink

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strconv"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/socket"
)

// A stream of wire.PurposeHTTP carries one exchange after another, in frames:
//
//	type (1) | length (4) | payload
//
// A request is frameHead, then if it has a body any frameData and frameEnd. A response
// is any number of 1xx heads, then the same; after 101 the stream carries plain
// bytes. A failure is a reset of the stream. HTTP/1.1 would not do: it has no
// trailers after a body of known length, nor a way to tell that there are none.
type frameType byte

const (
	// frameHead is texts, each after its length as a uvarint: four that describe the
	// message (see head), then field names and values in turn.
	frameHead frameType = 1
	frameData frameType = 2
	frameEnd  frameType = 3 // the trailer's names and values
	frameLast frameType = 4 // frameEnd, on a stream that takes no further request

	frameHeaderSize = 5
	// MaxHead bounds a head or a trailer on the stream.
	MaxHead = 256 << 10

	bufferSize = 4 << 10
)

// head starts a message.
type head struct {
	verb      string // the method, or the status
	uri, host string
	length    int64 // a response's is -1, or 0 for one that is known to be empty
	header    http.Header
}

func errMalformed() error {
	return fault.New(fault.Unavailable, "the other end broke the framing of HTTP; check that the node and the listener run the same version")
}

// framer reads and writes frames. Its two directions may be used at once.
type framer struct {
	stream    bufferedStream
	in        *bufio.Reader
	out       *bufio.Writer
	pool      *socket.Pool
	remaining int // of the frameData being read
}

type bufferedStream interface {
	io.ReadWriter
	Buffered() int
}

func newFramer(stream bufferedStream, pool *socket.Pool) *framer {
	return &framer{stream: stream, pool: pool, in: bufio.NewReaderSize(stream, bufferSize), out: bufio.NewWriterSize(stream, bufferSize)}
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func (f *framer) writeTexts(t frameType, header http.Header, leading ...string) error {
	b := append(f.out.AvailableBuffer(), byte(t), 0, 0, 0, 0)
	for _, text := range leading {
		b = appendText(b, text)
	}
	for name, values := range header {
		for _, value := range values {
			b = appendText(appendText(b, name), value)
		}
	}
	if len(b)-frameHeaderSize > MaxHead {
		return fault.New(fault.TooLarge, "the header is larger than %d KiB; send less in it", MaxHead>>10)
	}
	binary.BigEndian.PutUint32(b[1:], uint32(len(b)-frameHeaderSize))
	_, err := f.out.Write(b)
	return err
}

func (f *framer) writeHead(h head) error {
	return f.writeTexts(frameHead, h.header, h.verb, h.uri, h.host, strconv.FormatInt(h.length, 10))
}

// Write sends one frameData.
func (f *framer) Write(b []byte) (int, error) {
	header := binary.BigEndian.AppendUint32(append(f.out.AvailableBuffer(), byte(frameData)), uint32(len(b)))
	return len(b), WriteFramed(f.out, f.pool, header, b, "")
}

// WriteFramed writes data of at most MaxHead between its framing. If that is too much
// for w's buffer it takes one write, where w would make two or three.
func WriteFramed(w *bufio.Writer, pool *socket.Pool, before, data []byte, after string) error {
	joined := w.AvailableBuffer()
	if size := len(before) + len(data) + len(after); size > cap(joined) {
		buffer := pool.Get(size)
		defer pool.Put(buffer)
		joined = buffer.Bytes[:0]
	}
	_, err := w.Write(append(append(append(joined, before...), data...), after...))
	return err
}

func (f *framer) Flush() error { return f.out.Flush() }

func (f *framer) end(t frameType, trailer http.Header) error {
	if err := f.writeTexts(t, trailer); err != nil {
		return err
	}
	return f.Flush()
}

func (f *framer) next() (t frameType, length int, err error) {
	b, err := f.in.Peek(frameHeaderSize)
	if err != nil {
		return 0, 0, unexpected(err)
	}
	t, length = frameType(b[0]), int(binary.BigEndian.Uint32(b[1:]))
	if length < 0 || length > MaxHead {
		return 0, 0, errMalformed()
	}
	_, _ = f.in.Discard(frameHeaderSize) // it has been peeked
	return t, length, nil
}

// unexpected keeps the end of the stream from passing for the end of a body.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// readTexts fills leading, and returns the fields that follow.
func (f *framer) readTexts(length int, leading []string) (http.Header, error) {
	raw, err := f.in.Peek(length)
	if errors.Is(err, bufio.ErrBufferFull) {
		raw = make([]byte, length)
		_, err = io.ReadFull(f.in, raw)
	} else {
		_, _ = f.in.Discard(len(raw)) // valid until the next read
	}
	if err != nil {
		return nil, unexpected(err)
	}
	const usual = 32
	whole, texts := string(raw), make([]string, 0, min(length, usual))
	for at := 0; at < length; {
		size, n := binary.Uvarint(raw[at:])
		if at += n; n <= 0 || size > uint64(length-at) {
			return nil, errMalformed()
		}
		texts, at = append(texts, whole[at:at+int(size)]), at+int(size)
	}
	if copy(leading, texts) < len(leading) || (len(texts)-len(leading))%2 != 0 {
		return nil, errMalformed()
	}
	if length == 0 {
		return nil, nil
	}
	header := make(http.Header, (len(texts)-len(leading))/2)
	for i := len(leading); i < len(texts); i += 2 {
		// So that no other spelling gets past those who remove fields.
		if name := http.CanonicalHeaderKey(texts[i]); header[name] == nil {
			header[name] = texts[i+1 : i+2 : i+2]
		} else {
			header[name] = append(header[name], texts[i+1])
		}
	}
	return header, nil
}

func (f *framer) readHead() (h head, err error) {
	t, length, err := f.next()
	if err != nil {
		return h, err
	}
	if t != frameHead {
		return h, errMalformed()
	}
	var leading [4]string
	if h.header, err = f.readTexts(length, leading[:]); err != nil {
		return h, err
	}
	h.verb, h.uri, h.host = leading[0], leading[1], leading[2]
	if h.length, err = strconv.ParseInt(leading[3], 10, 64); err != nil || h.length < -1 {
		return h, errMalformed()
	}
	return h, nil
}

// Unread returns what r has buffered.
func Unread(r *bufio.Reader) []byte {
	rest, _ := r.Peek(r.Buffered())
	return rest
}
