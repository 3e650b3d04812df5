package relay

import (
	"io"
	"net"
	"testing"
	"time"
)

// FuzzFrames plays the consumer's part after the hello. Whatever it sends, the
// listener must end in good order and hold nothing.
func FuzzFrames(f *testing.F) {
	frame := func(t frameType, payload string) string {
		return string(appendFrameHeader(nil, t, len(payload))) + payload
	}
	open := frame(frameSignal, "\x01\x00\x00\x00\x01"+`{"v":1,"confirm":true}`) + frame(frameMux, "\x00\x01\x00\x01\x00\x00\x00\x01\x00\x00\x00\x00")
	data := frame(frameMux, "\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x02hi")
	fin := frame(frameMux, "\x00\x01\x00\x04\x00\x00\x00\x01\x00\x00\x00\x00")
	for _, seed := range []string{
		open + data + fin, open + open, open + fin + data, data,
		open + frame(frameSignal, "\x03\x00\x00\x00\x01\xff\xff\xff\xff") + frame(frameSignal, "\x04\x00\x00\x00\x01\x00\x00\x00\x01"),
		open + frame(frameSignal, "\x06\x00\x00\x00\x01"+`{"code":"busy"}`) + fin,
		frame(frameProbe, "12345678") + frame(frameAck, "1234567812345678"), frame(frameClose, "{}"), "\x01\xff\xff\xff",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, frames []byte) {
		var budget Budget
		link := NewListener(Config{Budget: &budget}, func(s *Stream) {
			s.Confirm()
			echo(s)
		})
		near, far := net.Pipe()
		if err := link.Answer(Encrypted(far, RouteSpliced), Hello{Generation: 1}); err != nil {
			t.Fatal(err)
		}
		go func() { _, _ = io.Copy(io.Discard, near) }()
		_, _ = near.Write(frames)
		near.Close()
		link.Close(net.ErrClosed)
		for deadline := time.Now().Add(10 * time.Second); budget.Streams() != 0 || budget.credit.Load() != 0; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%d streams and %d bytes of credit are still held", budget.Streams(), budget.credit.Load())
			}
		}
	})
}
