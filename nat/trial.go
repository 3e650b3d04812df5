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
	// echoSize is some 30 full packets each way: enough to show a path that drops
	// large packets, and within two round trips of slow start.
	echoSize = 36 << 10
	// maxSlowdown is how much longer than the relay's a direct round trip may be.
	maxSlowdown = 20 * time.Millisecond
	// maxTimings gives a path a few chances, as one timing may meet a busy moment.
	maxTimings = 6

	// A path may lose trialLossPercent. One echo is too small a sample to tell that
	// by, so there are up to maxEchoes unless the loss is plainly low or high.
	cleanLossPercent    = 1
	trialLossPercent    = 3
	hopelessLossPercent = 10
	maxEchoes           = 6

	maxRequests = 2*maxEchoes + maxTimings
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
	patience := 2*time.Second + 12*relayRTT
	var lost lossCount
	for echoes := 0; echoes == 0 || echoes < maxEchoes && lost.exceeds(cleanLossPercent); echoes++ {
		var err error
		if lost, err = p.sample(ctx, patience, echoSize); err != nil && echoes == 0 {
			return fmt.Errorf("%w: %w", ErrNoData, err)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", ErrLossy, err)
		}
		if lost.exceeds(hopelessLossPercent) {
			break
		}
	}
	if lost.exceeds(trialLossPercent) {
		return fmt.Errorf("%w: %d of %d", ErrLossy, lost.Lost, lost.Sent)
	}
	for timings := 1; p.RTT > relayRTT+maxSlowdown; timings++ {
		if timings == maxTimings {
			return fmt.Errorf("%w: a round trip of %v against %v", ErrSlower, p.RTT.Round(time.Millisecond), relayRTT.Round(time.Millisecond))
		}
		if _, err := p.sample(ctx, patience, 0); err != nil {
			return fmt.Errorf("%w: %w", ErrNoData, err)
		}
	}
	return nil
}

// sample has size bytes echoed, echoSize or none, then times a request for the
// peer's losses. It returns the sum of both sides' so far.
func (p *Path) sample(ctx context.Context, patience time.Duration, size int) (lossCount, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer interruptOn(ctx, p.Conn.SetDeadline)()
	if size > 0 {
		block := make([]byte, 1+size)
		block[0] = askEcho
		if _, err := p.Conn.Write(block); err != nil {
			return lossCount{}, err
		}
		if _, err := io.ReadFull(p.Conn, block[1:]); err != nil {
			return lossCount{}, err
		}
	}
	start := time.Now()
	theirs, err := p.peerLosses()
	p.RTT = time.Since(start)
	ours := p.losses()
	return lossCount{ours.Sent + theirs.Sent, ours.Lost + theirs.Lost}, err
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
	for range maxRequests {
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
