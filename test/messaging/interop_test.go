package messaging_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// letter is what every way of sending and receiving can express.
type letter struct {
	Body, ID, Label, CorrelationID, ReplyTo, ContentType string
	TTL                                                  time.Duration
	Properties                                           map[string]string // each value after its Go type
}

const everyProperty = `{"camelCase": "größe \"1\"", "n": -5, "f": 2.0, "on": true, "at": {"type": "timestamp", "value": "2001-09-09T01:46:40.5Z"}}`

func sampleLetter() letter {
	return letter{"\x00\xff\r\nbody", "id/1", "é", "c", "replies", "application/x-thing", time.Hour, map[string]string{
		"camelCase": `string größe "1"`, "n": "int64 -5", "f": "float64 2", "on": "bool true", "at": "time.Time 1000000000500",
	}}
}

func letterOf(body []byte, p schema.BrokerProperties, user schema.Properties) letter {
	l := letter{string(body), *p.MessageID, *p.Label, *p.CorrelationID, *p.ReplyTo, *p.ContentType, time.Duration(p.TimeToLive) * time.Second, map[string]string{}}
	for _, property := range user {
		switch v := property.Value; {
		case v.IsText():
			l.Properties[property.Name] = "string " + v.String()
		case v.IsSigned():
			l.Properties[property.Name] = "int64 " + v.String()
		case v.IsFloat():
			l.Properties[property.Name] = "float64 " + v.String()
		case !v.Time().IsZero():
			l.Properties[property.Name] = fmt.Sprint("time.Time ", v.Time().UnixMilli())
		default:
			l.Properties[property.Name] = "bool " + v.String()
		}
	}
	return l
}

func (u user) amqpClient() (context.Context, *azservicebus.Sender, *azservicebus.Receiver) {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience)
	client := assert.Must(azservicebus.NewClientFromConnectionString(u.ConnectionString(), &azservicebus.ClientOptions{TLSConfig: u.node.TLS()}))(u.t)
	u.t.Cleanup(func() {
		_ = client.Close(ctx)
		cancel()
	})
	deleting := &azservicebus.ReceiverOptions{ReceiveMode: azservicebus.ReceiveModeReceiveAndDelete}
	return ctx, assert.Must(client.NewSender("q", nil))(u.t), assert.Must(client.NewReceiverForQueue("q", deleting))(u.t)
}

func TestAMessageIsIntactWhicheverWayItTravels(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "q")
	ctx, sender, receiver := u.amqpClient()
	l := sampleLetter()
	senders := map[string]func(){
		"AMQP": func() {
			assert.Must(0, sender.SendMessage(ctx, &azservicebus.Message{
				Body: []byte(l.Body), MessageID: &l.ID, Subject: &l.Label, CorrelationID: &l.CorrelationID, ReplyTo: &l.ReplyTo, ContentType: &l.ContentType, TimeToLive: &l.TTL,
				ApplicationProperties: map[string]any{"camelCase": `größe "1"`, "n": -5, "f": 2.0, "on": true, "at": time.UnixMilli(1e12 + 500)},
			}, nil))(t)
		},
		"HTTP": func() {
			u.send("q", l.Body, "Content-Type", l.ContentType, "UserProperties", everyProperty,
				"BrokerProperties", `{"MessageId": "id/1", "Label": "é", "CorrelationId": "c", "ReplyTo": "replies", "TimeToLive": 3600}`)
		},
		"the CLI": func() {
			u.WithInput(l.Body).Run("send", "q", "--id", l.ID, "--label", l.Label, "--correlation-id", l.CorrelationID, "--reply-to", l.ReplyTo, "--ttl", "1h",
				"--content-type", l.ContentType, "-p", `camelCase=größe "1"`, "-p", "n=-5", "-p", "f=2.0", "-p", "on=true", "-p", "at:timestamp=2001-09-09T01:46:40.5Z")
		},
	}
	receivers := map[string]func() letter{
		"AMQP": func() letter {
			m := assert.Must(receiver.ReceiveMessages(ctx, 1, nil))(t)[0]
			got := letter{string(m.Body), m.MessageID, *m.Subject, *m.CorrelationID, *m.ReplyTo, *m.ContentType, *m.TimeToLive, map[string]string{}}
			for name, value := range m.ApplicationProperties {
				if got.Properties[name] = fmt.Sprintf("%T %[1]v", value); name == "at" {
					at, _ := value.(time.Time)
					got.Properties[name] = fmt.Sprintf("%T %d", value, at.UnixMilli())
				}
			}
			return got
		},
		"HTTP": func() letter {
			answer := u.expect(http.StatusOK, "DELETE", "/q/messages/head", "")
			user := decode[schema.Properties](t, answer.Header.Get("UserProperties"))
			for _, name := range []string{"camelCase", "n", "f", "on"} {
				user = append(user, decode[schema.Properties](t, fmt.Sprintf("{%q: %s}", name, answer.Header.Get(name)))...)
			}
			return letterOf([]byte(answer.Body), system(t, answer), user)
		},
		"the CLI": func() letter {
			m := testbed.JSON[schema.Message](u.Client, "receive", "q")
			return letterOf(m.Bytes(), m.BrokerProperties, m.UserProperties)
		},
	}
	for from, send := range senders {
		for to, receive := range receivers {
			send()
			assert.Same(t, "from "+from+" to "+to, receive(), l)
		}
	}
}

func TestOtherAMQPBodiesArriveAsTheirBytes(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "q")
	ctx, sender, _ := u.amqpClient()
	for want, body := range map[string]azservicebus.AMQPAnnotatedMessageBody{
		"text": {Value: "text"}, "\x00\xff": {Value: []byte{0, 255}}, "in parts": {Data: [][]byte{[]byte("in "), []byte("parts")}}, "\x00\x53\x77\x41": {Value: true},
	} {
		for range 2 {
			assert.Must(0, sender.SendAMQPAnnotatedMessage(ctx, &azservicebus.AMQPAnnotatedMessage{Body: body}, nil))(t)
		}
		assert.Same(t, "over HTTP", u.expect(http.StatusOK, "DELETE", "/q/messages/head", "").Body, want)
		assert.Same(t, "from the CLI", u.Run("receive", "q"), want)
	}
}
