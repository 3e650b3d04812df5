package main

import (
	"context"
	"fmt"

	"github.com/Azure/go-amqp"
)

// amqpClient is go-amqp, as both AMQP brokers are measured with it.
type amqpClient struct {
	address, user, password string
	target                  func(name string, readers int) string
	source                  func(name string, reader, readers int) string
}

func (c amqpClient) session(ctx context.Context) (*amqp.Session, error) {
	conn, err := amqp.Dial(ctx, "amqp://"+c.address, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(c.user, c.password)})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return conn.NewSession(ctx, nil)
}

func (c amqpClient) sender(ctx context.Context, name string, readers int) (amqpSender, error) {
	session, err := c.session(ctx)
	if err != nil {
		return nil, err
	}
	link, err := session.NewSender(ctx, c.target(name, readers), &amqp.SenderOptions{SettlementMode: amqp.SenderSettleModeUnsettled.Ptr()})
	return amqpLink{ctx, link}, err
}

func (c amqpClient) receiver(ctx context.Context, name string, reader, readers int) (func() error, error) {
	session, err := c.session(ctx)
	if err != nil {
		return nil, err
	}
	link, err := session.NewReceiver(ctx, c.source(name, reader, readers), &amqp.ReceiverOptions{
		Credit: amqpWindow, RequestedSenderSettleMode: amqp.SenderSettleModeUnsettled.Ptr(),
	})
	return func() error {
		m, err := link.Receive(ctx, nil)
		if err != nil {
			return err
		}
		if len(m.GetData()) != amqpBodySize {
			return fmt.Errorf("received a body of %d bytes", len(m.GetData()))
		}
		return link.AcceptMessage(ctx, m)
	}, err
}

type amqpLink struct {
	ctx  context.Context
	link *amqp.Sender
}

func amqpDurable(body []byte) *amqp.Message {
	return &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{body}}
}

func (l amqpLink) send(body []byte) (func() error, error) {
	receipt, err := l.link.SendWithReceipt(l.ctx, amqpDurable(body), nil)
	return func() error {
		state, err := receipt.Wait(l.ctx)
		if _, accepted := state.(*amqp.StateAccepted); err == nil && !accepted {
			return fmt.Errorf("a message was not accepted: %v", state)
		}
		return err
	}, err
}

func (l amqpLink) sendBatch(body []byte) error {
	const azureBatchFormat = 0x80013700
	batch := &amqp.Message{Format: azureBatchFormat}
	for range amqpBatchSize {
		encoded, err := amqpDurable(body).MarshalBinary()
		if err != nil {
			return err
		}
		batch.Data = append(batch.Data, encoded)
	}
	return l.link.Send(l.ctx, batch, nil)
}
