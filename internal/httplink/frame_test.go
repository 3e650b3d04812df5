package httplink

import (
	"bytes"
	"io"
	"net/http"
	"reflect"
	"testing"

	"example.com/halfway/internal/socket"
)

type message struct {
	head    head
	body    string
	trailer http.Header
}

type memoryStream struct{ bytes.Buffer }

func (s *memoryStream) Buffered() int { return s.Len() }

func (m message) encode() []byte {
	var out memoryStream
	f := newFramer(&out, new(socket.Pool))
	_ = f.writeHead(m.head)
	for rest := []byte(m.body); len(rest) > 0; rest = rest[min(len(rest), 7):] {
		_, _ = f.Write(rest[:min(len(rest), 7)])
	}
	_ = f.end(frameEnd, m.trailer)
	return out.Bytes()
}

func decode(encoded []byte) (m message, err error) {
	f := newFramer(&memoryStream{*bytes.NewBuffer(encoded)}, nil)
	if m.head, err = f.readHead(); err != nil {
		return m, err
	}
	body := &framedBody{frames: f}
	content, err := io.ReadAll(body)
	m.body, m.trailer = string(content), body.Trailer()
	return m, err
}

func sample() message {
	return message{head{"POST", "/a?b", "host", -1, http.Header{"Twice": {"1", ""}, "Once": {"x"}}}, "a body in frames", http.Header{"Sum": {"3"}}}
}

func TestOnlyAWholeMessageEndsCleanly(t *testing.T) {
	encoded := sample().encode()
	if got, err := decode(encoded); err != nil || !reflect.DeepEqual(got, sample()) {
		t.Errorf("got %v, %v", got, err)
	}
	for length := range encoded {
		if _, err := decode(encoded[:length]); err == nil {
			t.Errorf("the first %d of %d bytes passed for a message", length, len(encoded))
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(sample().encode())
	f.Add([]byte{byte(frameHead), 0, 0, 0, 2, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, encoded []byte) {
		m, err := decode(encoded)
		if err != nil {
			return
		}
		if again, err := decode(m.encode()); err != nil || !reflect.DeepEqual(again, m) {
			t.Errorf("%v became %v, %v", m, again, err)
		}
	})
}
