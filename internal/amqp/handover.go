package amqp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"example.com/halfway/internal/amqp/codec"
)

var errHandedOver = errors.New("handed over to another server")

// HandOver passes the connection to a server that has been configured alike.
// That server is sent all that the peer has sent, its copies of the answers
// given so far are dropped, and from then on bytes are copied both ways. Call it
// from a handler, in place of Authenticated. Whatever the handler does next
// never reaches the peer.
func (c *Conn) HandOver(successor net.Conn) {
	c.successor = successor
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.sealed = true
	c.stopLocked(errHandedOver)
}

func (c *Conn) relay(ctx context.Context) error {
	closeBoth := func() {
		_ = c.successor.Close()
		_ = c.socket.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	if err := errors.Join(
		c.socket.SetReadDeadline(time.Time{}),
		c.successor.SetReadDeadline(time.Now().Add(authTimeout)),
	); err != nil {
		return err
	}

	// The successor answers while it reads, so the replay must not be waited for.
	upstreamDone := make(chan struct{})
	go func() {
		defer close(upstreamDone)
		if _, err := c.successor.Write(c.in.history); err == nil {
			_, _ = io.Copy(c.successor, c.socket) // how the connection ended is for the successor to report
		}
		_ = c.successor.Close()
	}()
	err := dropAnswers(c.successor, c.out.history)
	if err == nil {
		err = c.successor.SetReadDeadline(time.Time{})
	}
	if err == nil {
		_, _ = io.Copy(c.socket, c.successor)
	}
	closeBoth()
	<-upstreamDone
	return err
}

// dropAnswers reads the headers and frames that the peer has had already, and no further.
func dropAnswers(successor io.Reader, descriptors []byte) error {
	for _, want := range descriptors {
		got, err := readDescriptor(successor)
		if err != nil {
			return fmt.Errorf("hand over: %w", err)
		}
		if got != uint64(want) {
			return fmt.Errorf("hand over: the other server sent a frame of type %#x where this one sent %#x", got, want)
		}
	}
	return nil
}

// readDescriptor reads a protocol header, for which it returns 0, or a frame that is no heartbeat.
func readDescriptor(r io.Reader) (uint64, error) {
	for {
		in := input{data: make([]byte, frameHeaderSize)}
		if _, err := io.ReadFull(r, in.data); err != nil {
			return 0, err
		}
		if header := string(in.data); header == headerAMQP || header == headerSASL {
			return 0, nil
		}
		if _, complete, err := in.frame(); err != nil {
			return 0, err
		} else if complete {
			continue
		}
		in.data = append(in.data, make([]byte, in.frameSize()-frameHeaderSize)...)
		if _, err := io.ReadFull(r, in.data[frameHeaderSize:]); err != nil {
			return 0, err
		}
		f, _, _ := in.frame()
		body, _, err := codec.Cut(f.body)
		descriptor, _ := describe(body)
		return descriptor, err
	}
}
