package client

import (
	"bytes"
	"io"
	"testing"
)

func FuzzGreetSOCKS(f *testing.F) {
	f.Add([]byte("\x01\x00\x05\x01\x00\x03\x02db\x00\x50rest"))
	f.Add([]byte("\x02\x02\x00\x05\x03\x00\x01\x7f\x00\x00\x01\x00\x50"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var answer bytes.Buffer
		host, err := greetSOCKS(struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(input), &answer})
		if err == nil && (host == "" || answer.String() != "\x05\x00") {
			t.Errorf("accepted %q after answering %q", host, answer.String())
		}
	})
}
