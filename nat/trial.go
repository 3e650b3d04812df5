package nat

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
)

// A trial is a few requests from the dialler, a byte each, on the new connection.
const (
	askEcho   = 'e' // echoSize bytes follow, and come back
	askLosses = 'l' // the acceptor's lossCount comes back
	chosen    = 'c' // the trial is over and the connection is the caller's
)

const (
	// echoSize is some 30 full packets each way: enough to show heavy loss or a
	// path that drops large packets, and within two round trips of slow start.
	echoSize = 36 << 10
	// maxSlowdown is how much longer than the relay's a direct round trip may be.
	maxSlowdown = 20 * time.Millisecond
	// maxTimings gives a path a few chances, as one timing may meet a busy moment.
	maxTimings = 6
	// trialLossPercent is the most that a trial may lose.
	trialLossPercent = 5
)

// Why a path that was found is not used.
var (
	ErrNoData = errors.New("the direct path answers probes but carries no data")
	ErrLossy  = errors.New("the direct path loses too many packets")
	ErrSlower = errors.New("the direct path is slower than the relay")
)

// lossCount counts one side's packets. The counts wrap.
type lossCount struct{ Sent, Lost uint32 }

func (c lossCount) exceeds(percent int64) bool {
	// QUIC takes back a loss when the packet turns up, so a difference may be negative.
	return int64(int32(c.Lost))*100 > int64(c.Sent)*percent
}

// judge puts p on trial, and sets its round-trip time.
func (p *Path) judge(ctx context.Context, relayRTT time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second+12*relayRTT)
	defer cancel()
	defer interruptOn(ctx, p.Conn.SetDeadline)()

	block := make([]byte, 1+echoSize)
	block[0] = askEcho
	if _, err := p.Conn.Write(block); err != nil {
		return fmt.Errorf("%w: %w", ErrNoData, err)
	}
	if _, err := io.ReadFull(p.Conn, block[1:]); err != nil {
		return fmt.Errorf("%w: %w", ErrNoData, err)
	}
	for range maxTimings {
		start := time.Now()
		theirs, err := p.peerLosses()
		if err != nil {
			return fmt.Errorf("%w: %w", ErrNoData, err)
		}
		p.RTT = time.Since(start)
		ours := p.losses()
		if both := (lossCount{ours.Sent + theirs.Sent, ours.Lost + theirs.Lost}); both.exceeds(trialLossPercent) {
			return fmt.Errorf("%w: %d of %d", ErrLossy, both.Lost, both.Sent)
		}
		if p.RTT <= relayRTT+maxSlowdown {
			return nil
		}
	}
	return fmt.Errorf("%w: a round trip of %v against %v", ErrSlower, p.RTT.Round(time.Millisecond), relayRTT.Round(time.Millisecond))
}

func (p *Path) peerLosses() (count lossCount, err error) {
	if _, err = p.Conn.Write([]byte{askLosses}); err == nil {
		err = binary.Read(p.Conn, binary.BigEndian, &count)
	}
	return count, err
}

// commit tells the acceptor that p is the one.
func (p *Path) commit() (*Path, error) {
	if _, err := p.Conn.Write([]byte{chosen}); err != nil {
		_ = p.Conn.Close()
		return nil, err
	}
	return p, nil
}

// standTrial answers the dialler's requests, and returns nil if it chooses p.
func (p *Path) standTrial(ctx context.Context) error {
	defer interruptOn(ctx, p.Conn.SetDeadline)()
	return answerTrial(p.Conn, p.losses)
}

func answerTrial(conn io.ReadWriter, losses func() lossCount) error {
	var request [1]byte
	for range 1 + maxTimings + 1 {
		_, err := io.ReadFull(conn, request[:])
		if err != nil {
			return err
		}
		switch request[0] {
		case askEcho:
			// Hiding the socket keeps io.Copy from splicing, whose pipes linger in a pool.
			_, err = io.CopyN(struct{ io.Writer }{conn}, conn, echoSize)
		case askLosses:
			err = binary.Write(conn, binary.BigEndian, losses())
		case chosen:
			return nil
		default:
			err = fmt.Errorf("unknown trial request %#x", request[0])
		}
		if err != nil {
			return err
		}
	}
	return errors.New("the trial is too long")
}
