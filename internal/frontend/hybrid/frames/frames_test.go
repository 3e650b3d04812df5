package frames

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"example.com/halfway/internal/socket"
)

// masked encodes frames as a client does.
func masked(frames ...Frame) (b []byte) {
	mask := []byte{1, 22, 133, 244}
	for _, frame := range frames {
		first := byte(frame.Opcode)
		if !frame.More {
			first |= finBit
		}
		b = append(binary.BigEndian.AppendUint64(append(b, first, maskedBit|length64), uint64(len(frame.Payload))), mask...)
		for i, c := range frame.Payload {
			b = append(b, c^mask[i%4])
		}
	}
	return b
}

func unmasked(b []byte) (frames []Frame) {
	for len(b) > 0 {
		size, start := int(b[1]), 2
		switch size {
		case length16:
			size, start = int(binary.BigEndian.Uint16(b[2:])), 4
		case length64:
			size, start = int(binary.BigEndian.Uint64(b[2:])), 10
		}
		frames, b = append(frames, Frame{Opcode(b[0] & opcodeBits), b[0]&finBit == 0, b[start : start+size]}), b[start+size:]
	}
	return frames
}

// script is a peer that has said all that it will.
type script struct {
	net.Conn
	said  io.Reader
	heard bytes.Buffer
}

func (s *script) Read(b []byte) (int, error)  { return s.said.Read(b) }
func (s *script) Write(b []byte) (int, error) { return s.heard.Write(b) }
func (*script) Close() error                  { return nil }
func (*script) SetDeadline(time.Time) error   { return nil }

func relayed(input []byte) []Frame {
	var pool socket.Pool
	to := &script{said: bytes.NewReader(masked(Frame{Opcode: opClose}))}
	Join(New(&script{said: bytes.NewReader(input)}, &pool), New(to, &pool), 0)
	return unmasked(to.heard.Bytes())
}

func TestFramesPassAsTheyAre(t *testing.T) {
	long := bytes.Repeat([]byte("1234567"), 20_000)
	small := []Frame{{Text, true, []byte("a")}, {Continuation, true, nil}, {Continuation, false, []byte("b")}, {Binary, false, nil}}
	end := Frame{Opcode: opClose, Payload: []byte("\x0f\xa0bye")}
	got := relayed(masked(slices.Concat(small[:1], []Frame{{Opcode: opPong}}, small[1:], []Frame{{Binary, false, long}, end})...))
	want := append(small, Frame{Binary, true, long[:piece]}, Frame{Continuation, true, long[piece : 2*piece]}, Frame{Continuation, false, long[2*piece:]}, end)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}

func TestMalformedFramesAreAFailure(t *testing.T) {
	for name, input := range map[string][]byte{
		"not masked":           {finBit | byte(Text), 0},
		"compressed":           {finBit | 0x40 | byte(Text), maskedBit, 0, 0, 0, 0},
		"negative length":      append([]byte{finBit | byte(Text), maskedBit | length64}, bytes.Repeat([]byte{0xff}, 12)...),
		"unknown opcode":       masked(Frame{Opcode: 3}),
		"stray continuation":   masked(Frame{Opcode: Continuation}),
		"message in a message": masked(Frame{Opcode: Text, More: true}, Frame{Opcode: Text}),
		"long ping":            masked(Frame{Opcode: opPing, Payload: make([]byte, maxControl+1)}),
		"half a status":        masked(Frame{Opcode: opClose, Payload: []byte{3}}),
	} {
		c := New(&script{said: bytes.NewReader(input)}, new(socket.Pool))
		if _, err := io.ReadAll(c.Stream()); !errors.Is(err, errMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
		c.Close()
	}
}

func TestPingsAndSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		c := New(near, new(socket.Pool))
		c.SetSilence(50 * time.Second)
		go func() {
			_, _ = c.NextMessage()
			c.Close()
		}()
		_, _ = far.Write(masked(Frame{Opcode: opPing, Payload: []byte("x")}))
		began := time.Now()
		heard, _ := io.ReadAll(far)
		if diff := cmp.Diff([]Frame{{Opcode: opPong, Payload: []byte("x")}, Ping(), Ping()}, unmasked(heard), cmpopts.EquateEmpty()); diff != "" {
			t.Error(diff)
		}
		if took := time.Since(began); took != 50*time.Second {
			t.Errorf("a silent peer was cut after %s", took)
		}
	})
}

// Whatever comes in, what goes out reads as the start of the same bytes.
func FuzzJoin(f *testing.F) {
	f.Add(masked(Frame{Text, true, []byte("a")}, Ping(), Frame{Continuation, false, []byte("bcdef")}, Frame{Opcode: opClose}))
	f.Fuzz(func(t *testing.T, input []byte) {
		c := New(&script{said: bytes.NewReader(input)}, new(socket.Pool))
		defer c.Close()
		want, err := io.ReadAll(c.Stream())
		var got []byte
		for _, frame := range relayed(input) {
			if frame.Opcode < opClose {
				got = append(got, frame.Payload...)
			}
		}
		if !bytes.HasPrefix(want, got) || err == nil && len(got) != len(want) {
			t.Errorf("relayed %q, read %q, %v", got, want, err)
		}
	})
}
