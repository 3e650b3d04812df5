package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"strconv"

	"github.com/Azure/go-amqp"
)

// amqpClient is go-amqp, as both AMQP brokers are measured with it.
type amqpClient struct {
	address, user, password string
	tls                     *tls.Config // nil for none
	target                  func(name string, c amqpCase) string
	source                  func(name string, reader int, c amqpCase) string
}

func (a amqpClient) session(ctx context.Context) (*amqp.Session, error) {
	scheme := "amqp://"
	if a.tls != nil {
		scheme = "amqps://"
	}
	conn, err := amqp.Dial(ctx, scheme+a.address, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(a.user, a.password), TLSConfig: a.tls})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return conn.NewSession(ctx, nil)
}

func (a amqpClient) sender(ctx context.Context, name string, c amqpCase) (amqpSender, error) {
	session, err := a.session(ctx)
	if err != nil {
		return nil, err
	}
	link, err := session.NewSender(ctx, a.target(name, c), &amqp.SenderOptions{SettlementMode: amqp.SenderSettleModeUnsettled.Ptr()})
	// Closing the connection ends a send. One that is cancelled meanwhile can hang in go-amqp.
	sender := &amqpLink{ctx: context.WithoutCancel(ctx), link: link}
	if c.sessions {
		sender.sessions = c.readers
	}
	return sender, err
}

func (a amqpClient) receiver(ctx context.Context, name string, reader int, c amqpCase) (func() error, error) {
	session, err := a.session(ctx)
	if err != nil {
		return nil, err
	}
	options := &amqp.ReceiverOptions{Credit: int32(c.window()), RequestedSenderSettleMode: amqp.SenderSettleModeUnsettled.Ptr()}
	if c.sessions {
		const azureSessionFilter = 0x00000137000000C
		options.Filters = []amqp.LinkFilter{amqp.NewLinkFilter("com.microsoft:session-filter", azureSessionFilter, strconv.Itoa(reader))}
	}
	link, err := session.NewReceiver(ctx, a.source(name, reader, c), options)
	return func() error {
		m, err := link.Receive(ctx, nil)
		if err != nil {
			return err
		}
		if len(m.GetData()) != c.bodySize() {
			return fmt.Errorf("received a body of %d bytes", len(m.GetData()))
		}
		return link.AcceptMessage(ctx, m)
	}, err
}

type amqpLink struct {
	ctx            context.Context
	link           *amqp.Sender
	sessions, sent int // it sends to the sessions in turn
}

func amqpDurable(body []byte) *amqp.Message {
	return &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{body}}
}

func (l *amqpLink) send(body []byte) (func() error, error) {
	m := amqpDurable(body)
	if l.sent++; l.sessions > 0 {
		m.Properties = &amqp.MessageProperties{GroupID: new(strconv.Itoa(l.sent % l.sessions))}
	}
	receipt, err := l.link.SendWithReceipt(l.ctx, m, nil)
	return func() error {
		state, err := receipt.Wait(l.ctx)
		if _, accepted := state.(*amqp.StateAccepted); err == nil && !accepted {
			return fmt.Errorf("a message was not accepted: %v", state)
		}
		return err
	}, err
}

func (l *amqpLink) sendBatch(body []byte) error {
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
